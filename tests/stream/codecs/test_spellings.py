"""However a payment is spelled, it gets one score: from a CSV, from JSON Lines and live."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dubio
from dubio.cli.app import main
from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.ports import free_ports
from dubio.models.data.categories import UNKNOWN, Vocabulary
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.models.storage import load_bundle
from dubio.stream.codecs.json import Decoder
from dubio.stream.decider import Decider
from dubio.stream.profiles.profile import State
from tests import deployment
from tests.conftest import wait_until
from tests.stream.batches import VISA, record
from tests.stream.codecs.conftest import CASES

FIELDS = {
    "transaction_id": ["t", " t  "],
    "timestamp": [
        *("2026-12-29T02:56:00Z", "2026-12-29T02:56Z", "2026-12-29 03:56:00+01", "2026-12-29T02:56:00Z[UTC]"),
        *(1798512960, 1798512960000, "1798512960000", 1798512960000000),
    ],
    "amount": [40, 40.0, "40.00", " 40 "],
    "currency": ["EUR", "eur ", 978, "978"],
    "card_id": ["k", "k   "],
}
FEATURES = {
    "entry_mode": ["01", 1, "1", "01 ", 1.0],
    "card_present": [False, "False", "FALSE", 0, "0", "f", "no"],
    "channel": ["WEB", "web", " Web  "],
    "IP Risk": ["HIGH", "high "],
    "is_3ds": [0, False, "0", "false", "f", 0.0],
    "mcc": [5999, "5999", 5999.0, "5999 "],
}


def respelled(choices):
    fields = (
        st.tuples(st.sampled_from([name, name.upper(), name.lower(), f" {name}"]), st.sampled_from(values))
        for name, values in choices.items()
    )
    return st.tuples(*fields).map(dict)


@pytest.fixture(scope="module")
def scores(issuer_model, tmp_path_factory):
    folder, bundle = tmp_path_factory.mktemp("spellings"), load_bundle(issuer_model)
    model, decoder = dubio.load(issuer_model, device="cpu"), Decoder.of(bundle.contract)
    decider = Decider(bundle, DEFAULT_POLICY, model._hardware, exact=True)

    def scores(fields, features):
        pd.DataFrame([fields | features]).to_csv(folder / "one.csv", index=False)
        (folder / "one.jsonl").write_text(message := json.dumps(fields | {"features": features}))
        found = [model.score(folder / name, exact=True) for name in ("one.csv", "one.jsonl")]
        batch = decoder.decode([record(message.encode())]).transactions
        live = decider.decide(batch, batch.times, np.ones(1, bool), State()).decisions
        found.append(live.table(batch.times, 0).to_pandas())
        return [
            (one.transaction_id[0], one.card_id[0], one.timestamp[0], one.fraud_probability[0])
            for one in found
        ]

    return scores


@pytest.fixture(scope="module")
def usual(scores):
    fields, features = ({name: values[0] for name, values in some.items()} for some in (FIELDS, FEATURES))
    (first, *_), (other, *_) = scores(fields, features), scores(fields, features | {"channel": "POS"})
    assert first != other
    return first


@given(fields=respelled(FIELDS), features=respelled(FEATURES))
def test_any_spelling_gets_one_score_from_a_csv_from_json_lines_and_live(scores, usual, fields, features):
    assert scores(fields, features) == [usual] * 3


def test_letters_are_truth_values_only_in_a_feature_that_has_no_others():
    vocabulary = Vocabulary.fit(np.array([["F", "F"], ["T", "N"], ["T", "Y"]], object), 1)
    codes = vocabulary.encode(np.array([["F", "F"], ["false", "N"], ["yes", "false"]], object))
    assert codes.T.tolist() == [[2, 2, 3], [2, 3, UNKNOWN]]


def test_a_history_in_mixed_spellings_has_one_category_and_an_older_model_keeps_its_two():
    written = np.array([["web"], ["WEB"], ["WEB"], ["Web"]], object)
    assert Vocabulary.fit(written, 4).categories == (("WEB",),)
    assert Vocabulary([["WEB", "web"]]).encode(written).ravel().tolist() == [3, 2, 2, 3]


def case(name):
    """With ids and cards of its own, since some cases share theirs."""
    lines = (CASES / f"{name}.jsonl").read_text().splitlines()
    own = (line.replace('"transaction_id": "', f'"transaction_id": "{name}/') for line in lines)
    return [line if VISA in line else line.replace('"card_id": "', f'"card_id": "{name}/') for line in own]


def test_the_cases_get_their_right_results_from_a_live_scorer(settings, issuer_model, capsys):
    names = [file.stem for file in sorted(CASES.glob("*.jsonl"))]
    messages = [line for name in names for line in case(name)]
    label = {"transaction_id": "padded-ids/pad1", "timestamp": "2026-11-05T10:00:00Z"}
    label |= {"is_fraud": True, "source": "chargeback"}
    deployment.send(settings, *((b"one partition", message.encode()) for message in messages))
    deployment.send(settings, (b"pad1", json.dumps(label).encode()), topic=Topic.LABELS)
    (port,), ledger = free_ports(1), Ledger(settings.ledger)
    with (
        deployment.scorer(
            settings, issuer_model, "--exact", "--precision=fp32", f"--metrics-port={port}"
        ) as scorer,
        deployment.feedback(settings),
    ):
        deployment.wait_until_decided(settings, scorer)
        wait_until(lambda: ledger.scored.mark.entries == len(messages) - 1 and ledger.labels.mark.entries)
        metrics = deployment.metrics(port)
    rows = deployment.scored(settings).to_pandas().set_index("transaction_id")

    def of(name):
        return rows[rows.index.str.startswith(f"{name}/")]

    clean = rows.fraud_probability["category-spellings/a-base"]
    assert clean > 0.9
    assert of("category-spellings").fraud_probability.tolist() == pytest.approx([clean] * 6)
    assert of("feature-name-case").fraud_probability.tolist() == pytest.approx([clean] * 2)
    assert rows["derived.card_count_1h"]["padded-ids/v-padded"] == 4
    assert ledger.standing_of(["padded-ids/pad1"], 0).query("is_fraud").transaction_id.tolist() == [
        "padded-ids/pad1"
    ]

    spelled = of("refused-spellings")
    assert len(spelled) == 10
    assert set(
        zip(spelled.amount, spelled.currency, spelled.timestamp.dt.floor("min").astype(str), strict=True)
    ) == {(40, "EUR", "2026-12-29 02:56:00+00:00")}
    (letter,) = deployment.read(settings, Topic.DEAD_LETTERS)
    assert all(
        words in dict(letter.headers())["detail"] for words in (b"Kafka Connect's envelope", b"--field")
    )

    early = of("dated-1970").query("timestamp.dt.year == 1970")
    assert list(zip(early.route, early.reason, strict=True)) == [("review", "unfamiliar")] * 3
    assert not any(
        VISA.encode() in (one.value() or b"") for one in deployment.read(settings, *list(Topic)[1:])
    )

    assert metrics["dubio_feature_values_total", "mcc", "missing"] == 2
    assert metrics["dubio_feature_values_total", "channel", "unknown"] == 0
    assert metrics["dubio_unread_field", "payload"] == 1
    main(["doctor", str(issuer_model), "--json", *deployment.server_flags(settings)])
    (fields,) = (one for one in json.loads(capsys.readouterr().out)["findings"] if one["check"] == "fields")
    assert "mcc 6% missing" in fields["message"]
    assert "Not read: payload, schema" in fields["message"]
