"""Card numbers sent by every door, on real Kafka, Redis and databases."""

import json
import re
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from zlib import crc32

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from redis import Redis
from sqlalchemy import select

from dubio.cli.app import main
from dubio.errors import InputError
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.review import cases, claims, outbox
from dubio.feedback.review.db.card_migration import replace_card_numbers
from dubio.feedback.review.db.tables import metadata
from dubio.feedback.review.messages import final_decision
from dubio.infra.kafka.topics import Topic
from dubio.models.storage import save_bundle
from dubio.stream.codecs.scored import chunks
from dubio.stream.profiles.card_velocity import PAYMENT
from dubio.stream.redaction.records import Redaction
from dubio.stream.redaction.tokens import TOKEN, Tokens
from dubio.stream.state.stores import RedisStore
from tests.conftest import wait_until
from tests.deployment import (
    DECISIONS,
    decisions,
    feedback,
    read,
    scored,
    scorer,
    send,
    server_flags,
    wait_until_decided,
)
from tests.feedback.conftest import database_url, office, postgresql  # noqa: F401
from tests.feedback.review.reviews import Office, review
from tests.stream.batches import VISA, VISA_TOKEN

pytestmark = pytest.mark.long

MASTERCARD, AMEX = "5555555555554444", "378282246310005"
HASH = "card-9bbef19476623ca56c17da75"  # printf 4111111111111111 | sha256sum
SECRETS = re.compile(rf"4111.?1111.?1111|{MASTERCARD}|{AMEX}|{HASH}|cvv\W+737".encode())
LONG_ID = "4929000000000006"  # of a transaction, though it passes for a card number


def payment(name, card=VISA, **fields):
    message = {"transaction_id": name, "timestamp": "2025-01-02T12:00:00Z", "amount": 20, "card_id": card}
    return str(card).encode(), json.dumps(message | fields).encode()


def tables_of(database):
    with database.reading() as turn:
        return repr([turn.sql.execute(select(table)).all() for table in metadata.sorted_tables]).encode()


def everything_written(settings):
    """By place. Of the two topics that others write to, what Dubio has sent there: it sets a header."""
    written = {}
    for topic in Topic:
        records = read(settings, topic, isolation="read_uncommitted")
        own = [one for one in records if one.headers() or topic not in (Topic.TRANSACTIONS, Topic.LABELS)]
        written[topic] = b"".join(
            (r.key() or b"") + (r.value() or b"") + repr(r.headers()).encode() for r in own
        )
    redis = Redis.from_url(settings.redis)
    written["Redis"] = b"".join(key + redis.get(key) for key in redis.keys(f"{settings.prefix}*"))
    for file in filter(lambda path: path.is_file(), settings.home.rglob("*")):
        is_packed = file.suffix == ".parquet"
        written[file] = repr(pq.read_table(file).to_pylist()).encode() if is_packed else file.read_bytes()
    return written


def leaks(written):
    return {place: found[0] for place, content in written.items() if (found := SECRETS.search(content))}


def test_no_card_number_that_is_sent_is_found_anywhere(settings, model, tmp_path, monkeypatch, caplog):
    monkeypatch.delenv("DUBIO_CARD_KEY")
    past = {
        "transaction_id": ["p-1", "p-2"],
        "timestamp": "2025-01-02T11:30:00Z",
        "amount": 5,
        "card_id": VISA,
    }
    past |= {"merchant_id": AMEX, "channel": ["shop", f"on {MASTERCARD}"], "cvv": 737, "is_fraud": 1}
    pd.DataFrame(past | {"fraud_type": MASTERCARD}).to_csv(file := tmp_path / "past.csv", index=False)
    chargeback = {"transaction_id": ["p-1"], "fraud_type": f"on {AMEX}"}
    pd.DataFrame(chargeback).to_csv(chargebacks := tmp_path / "chargebacks.csv", index=False)
    assert main(["backfill", str(file), *server_flags(settings)]) == 0
    assert (
        main(["labels", "import", str(chargebacks), "--known-at", "2025-01-03", *server_flags(settings)]) == 0
    )

    features = {"channel": MASTERCARD, "card_age": int(AMEX), "pan": "4111 1111 1111 1111", "cvv": 737}
    send(
        settings,
        *[payment(LONG_ID, merchant_id=int(AMEX), features=features, **{VISA: [MASTERCARD]})] * 2,
        (MASTERCARD.encode(), payment("miskeyed", int(AMEX), currency=VISA)[1]),
        payment("refused", features=features | {"card_age": "old"}),
        payment("amount", amount=int(VISA)),
        payment("oversize", note=f"{MASTERCARD} " * 5000),
        (VISA.encode(), f"t-9,{VISA},cvv=737".encode()),
    )
    label = {"transaction_id": LONG_ID, "is_fraud": True, "source": "customer", "timestamp": 1735900000}
    labels = label | {"fraud_type": VISA}, label | {"source": VISA}
    send(settings, *((VISA.encode(), json.dumps(one).encode()) for one in labels), topic=Topic.LABELS)

    ledger, log = Ledger(settings.ledger), tmp_path / "log"
    with (
        log.open("w") as errors,
        scorer(settings, model, "--review-window", "1s", stderr=errors) as scoring,
        feedback(settings, stderr=errors),
    ):
        wait_until_decided(settings, scoring)
        wait_until(lambda: len(decisions(settings)) == 4, pause=0.3)  # two reviews, and their deadlines
        wait_until(lambda: (ledger.scored.mark.entries, ledger.labels.mark.entries) == (4, 4))

    written = everything_written(settings) | {"logs": log.read_bytes() + caplog.text.encode()}
    assert leaks(written) == {}
    assert len(read(settings, Topic.DEAD_LETTERS)) == 6
    assert all(TOKEN.fullmatch(one.key().decode()) for one in read(settings, *DECISIONS))

    # The file and the message name one card, on one partition, and its history is whole.
    rows = scored(settings).to_pandas().set_index("transaction_id").loc[["p-1", "p-2", LONG_ID]]
    assert rows[["card_id", "merchant_id", "partition"]].nunique().tolist() == [1, 1, 1]
    assert rows["derived.card_count_1h"].tolist() == [0, 1, 2]
    for place in ("Redis", settings.home / f"{settings.prefix}cases.sqlite", Topic.DEAD_LETTERS):
        assert rows.card_id.iloc[0].encode() in written[place]


def test_a_dead_letter_is_retried_under_its_token_on_its_card_s_partition(settings, model, bundle, tmp_path):
    schema = bundle.contract.schema
    renamed = replace(schema, numeric=tuple(f"new_{name}" for name in schema.numeric))
    save_bundle(replace(bundle, contract=replace(bundle.contract, schema=renamed)), tmp_path / "new")
    numbers = VISA, MASTERCARD, AMEX, "6011111111111117"
    send(settings, *(payment(f"t-{at}", one, features={"card_age": "old"}) for at, one in enumerate(numbers)))
    with scorer(settings, model) as process:
        wait_until_decided(settings, process)
    assert main(["dead-letters", "retry", "--model", str(tmp_path / "new"), *server_flags(settings)]) == 0
    places = {(one.key().decode(), one.partition()) for one in read(settings, Topic.TRANSACTIONS)}
    assert len(places) == 8
    assert places == places | {(Tokens().card(key), partition) for key, partition in places}
    assert leaks(everything_written(settings)) == {}


def test_a_command_with_another_key_or_setting_is_refused_until_a_reset(
    settings, model, tmp_path, monkeypatch, capsys
):
    monkeypatch.delenv("DUBIO_CARD_KEY")
    (file := tmp_path / "past.csv").write_text(f"time,amount,card_id\n1,2,{VISA}\n")
    elsewhere = replace(settings, home=tmp_path / "elsewhere")

    def backfill(where):
        return main(["backfill", str(file), *server_flags(where)]), capsys.readouterr().err

    assert backfill(settings)[0] == 0
    assert main(["doctor", *server_flags(elsewhere)]) == 1
    assert ("card.key is absent" in capsys.readouterr().out, elsewhere.home.exists()) == (True, False)
    status, complaint = backfill(elsewhere)
    assert (status, f"the key in {elsewhere.home / 'card.key'}" in complaint) == (2, True)
    status, complaint = backfill(replace(settings, card_ids_are_tokens=True))
    assert (status, "runs without --card-ids-are-tokens" in complaint) == (2, True)
    for start in (lambda **o: scorer(elsewhere, model, **o), lambda **o: feedback(elsewhere, **o)):
        with start(stderr=subprocess.PIPE) as process:
            assert "--card-key-file" in process.communicate(timeout=60)[1]
        assert process.returncode == 2
    assert backfill(replace(elsewhere, card_key_file=settings.home / "card.key"))[0] == 0
    assert len(read(settings, Topic.TRANSACTIONS)) == 2

    assert main(["card-key", "reset", *server_flags(settings)]) == 0
    assert [backfill(elsewhere)[0], backfill(settings)[0]] == [0, 2]


def test_a_model_that_knows_tokens_as_categories_needs_their_key(bundle):
    Tokens().admit(replace(bundle.contract, card_key=Tokens().fingerprint))
    with pytest.raises(InputError, match="under the key 00000000"):
        Tokens().admit(replace(bundle.contract, card_key="00000000"))


def test_cards_and_merchants_that_redis_kept_under_numbers_and_hashes_keep_their_history(settings):
    redis, start, store = Redis.from_url(settings.redis), f"{settings.prefix}dubio:1:", RedisStore(settings)
    merchant = Tokens().name(AMEX)

    def paid(*times, at=AMEX):
        return np.array([(time, 1, crc32(at.encode())) for time in times], PAYMENT).tobytes()

    for card, state in {HASH: paid(1, 2), VISA: paid(3), "c-1": paid(4)}.items():
        redis.set(f"{start}card:{card}", state, ex=1000)
    redis.set(f"{start}merchant:{AMEX}", days := bytes(range(12)))
    store.replace_card_numbers(Tokens(settings))
    state, _ = store.read({"card": [VISA_TOKEN, "c-1"], "merchant": [merchant]})
    assert state["card"] == {VISA_TOKEN: paid(1, 2, 3, at=merchant), "c-1": paid(4, at=merchant)}
    assert state["merchant"] == {merchant: days}
    assert 900 < redis.ttl(f"{start}card:{VISA_TOKEN}") <= 1000
    assert leaks(everything_written(settings)) == {}


def test_cases_that_were_kept_with_card_numbers_carry_on_under_tokens(office):  # noqa: F811
    ana, sent = office.hire("ana"), {"amount": 1, "merchant_id": AMEX, "features": {"cvv": 737}}
    first, second = office.open(LONG_ID, card=VISA, transaction=sent), office.open("t-2", card=HASH)
    office.do(claims.claim, ana, first)
    office.do(outbox.post, [final_decision(*review("t-0", card=VISA), "approve", "deadline", 0)])
    replace_card_numbers(office, Redaction(Tokens()))

    files = {file: file.read_bytes() for file in office.settings.home.iterdir()}
    assert leaks(files | {"tables": tables_of(office)}) == {}
    found = [office.do(cases.get, one) for one in (first, second)]
    assert [(case.card_id, case.claimed_by) for case in found] == [(VISA_TOKEN, "ana")] * 2
    office.decide(ana, first, True)
    final = [(one["transaction_id"], one["card_id"]) for one in office.waiting("decisions")]
    assert final == [("t-0", VISA_TOKEN), (LONG_ID, VISA_TOKEN)]


def test_an_earlier_ledger_and_what_earlier_scorers_left_on_kafka_get_tokens(settings):
    sample = Path(__file__).parents[1] / "formats" / "1"
    (path,) = (shutil.copytree(sample / "ledger", settings.ledger) / "scored").iterdir()
    rows = pq.read_table(path)
    cards = pa.array(([VISA, HASH] * len(rows))[: len(rows)])
    rows = rows.set_column(rows.column_names.index("card_id"), "card_id", cards)
    rows = rows.append_column("features.cvv", pa.array([737.0] * len(rows), pa.float32()))
    mark = json.loads(rows.schema.metadata[b"dubio.ledger"]) | {"offsets": {}}
    pq.write_table(rows.replace_schema_metadata({"dubio.ledger": json.dumps(mark)}), path)
    shutil.rmtree(settings.ledger / "labels")
    unread = rows.drop_columns("entry").replace_schema_metadata({"dubio.format": "1"})
    send(settings, *((None, chunk) for chunk in chunks(unread)), topic=Topic.SCORED)
    send(settings, review("t-1", card=VISA), topic=Topic.REVIEW)

    ledger = Ledger(settings.ledger)
    with closing(Office(settings)) as database, feedback(settings):
        wait_until(
            lambda: ledger.scored.mark.entries == 2 * len(rows) and VISA_TOKEN.encode() in tables_of(database)
        )
    assert leaks(everything_written(settings)).keys() == {Topic.SCORED, Topic.REVIEW}
    kept, changed = ledger.scored.read(rows.schema, entries=range(len(rows))), ["card_id", "features.cvv"]
    assert kept.drop_columns(changed).to_pandas().equals(rows.drop_columns(changed).to_pandas())
    assert [kept[name].unique().to_pylist() for name in changed] == [[VISA_TOKEN], [None]]
