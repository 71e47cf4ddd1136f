"""A back-test finds just the payments that a scorer would."""

import json
from contextlib import closing
from threading import Event

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.ledger import scan
from dubio.feedback.ledger.intake import Intake
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.rules.backtester import Backtester
from dubio.feedback.rules.recorded import compared
from dubio.models.data.normalisation import category, fold_category
from dubio.models.policy.policy import Policy
from dubio.offline.options import Reading
from dubio.offline.period import Period
from dubio.stream.codecs.scored import scored_table
from dubio.stream.decider import REVIEW_WINDOW, Decider
from dubio.stream.rollout.announcements import Announcer, RuleVersion
from dubio.stream.rules.definitions import ListDefinition, Rule
from dubio.stream.rules.fields import Field
from dubio.stream.rules.lists import Members
from dubio.stream.rules.ruleset import NO_RULES, RuleSet
from tests import deployment
from tests.conftest import wait_until
from tests.feedback.ledgers import label_rows, scored_rows

STAFF = {ListDefinition(name="staff", field="card_id"): Members().plus([f"c-{n}" for n in range(100)])}
CONDITIONS = (
    "uniques(card_id, reader, '1h') >= 2 AND amount < 40 AND card_id NOT IN list('staff')",
    "count(card_id, '10m') > 1 OR (channel = 'Online' AND fraud_probability > 0.3)",
    "NOT (count((reader, country), '2h') < 2) AND merchant_category <> 'groceries'",
    "total(merchant_id, '7d') > 2000 AND distance_from_home = 0.7",
    "count(reader, '1h') = 0 AND reader IN ('R 7', '8')",
    "count(ip, '3h') IS NULL AND amount > 300",
    "frauds(merchant_id, '30d') >= 2 AND card_count_1d >= 3",
)
RULES = [Rule(name=f"r{n}", when=when, then="decline", mode="shadow") for n, when in enumerate(CONDITIONS)]


def hits_of(ledger, rule, others=NO_RULES, **options):
    ids = []
    Backtester(ledger).test(
        rule,
        others,
        on_hits=lambda rows: ids.extend(rows["transaction_id"].to_pylist()),
        **options,
    )
    return sorted(ids)


def in_shadow(scored, rule):
    rows = zip(scored["transaction_id"].to_pylist(), scored["rule_hits"].to_pylist(), strict=True)
    return sorted(id_ for id_, hits in rows if rule.name in (hits or ()))


@pytest.fixture(scope="module")
def payments(history_file):
    """With `reader`, which the model does not read, and whose values each have several spellings."""
    frame, rng = pd.read_parquet(history_file), np.random.default_rng(0)
    spellings = np.array(["R {}", "r  {}", "{}", "0{}"])[rng.integers(4, size=len(frame))]
    return frame.assign(reader=[one.format(rng.integers(40)) for one in spellings])


@pytest.fixture(scope="module")
def scored(payments, bundle):
    decider = Decider(bundle, Policy(), rules=RuleSet(RULES, STAFF))
    period = Period.read([payments], Reading(), bundle.contract, kept=["reader", "ip"])
    batch, live = period.history.transactions, np.ones(len(payments), bool)
    result = decider.decide(batch, batch.times, live, period.starting_state(decider.contract))
    return scored_table(
        batch, live, result, bundle.contract.derived, result.decisions.table(batch.times, REVIEW_WINDOW)
    )


@pytest.mark.parametrize("recorded_from", [0, 12_000, 10**6], ids=["recorded", "partly recorded", "derived"])
def test_the_hits_are_the_scorers_whether_or_not_it_recorded_counters_and_lookups(
    ledger, scored, payments, bundle, recorded_from, monkeypatch
):
    monkeypatch.setattr(scan, "MOST_ROWS", 8192)
    now, own = scored["timestamp"][-1].value, [f"derived.{name}" for name in bundle.contract.derived]
    of_rules = [
        name for name in scored.column_names if name.startswith(("derived.", "listed.")) and name not in own
    ]
    for rows in (scored[:recorded_from].drop_columns(of_rules), scored[recorded_from:]):
        ledger.scored.append(rows, {}, now)
    frauds = payments[payments.is_fraud == 1]
    known_at = frauds.timestamp.astype("int64").to_numpy() + bundle.contract.label_delay
    ledger.labels.append(label_rows(frauds.transaction_id, known_at / DAY), {}, now)

    recent = scored.filter(scored["timestamp"].cast(pa.int64()).to_numpy() >= now - 30 * DAY)
    for rule in RULES:
        assert hits_of(ledger, rule, RuleSet(lists=STAFF)) == in_shadow(recent, rule) != [], rule.when


def test_a_recorded_counter_or_lookup_outranks_what_would_be_derived_today(ledger):
    more = {
        "card_id": ["c-1"] * 3,
        "derived.card_count_5m": np.float32([9, 0, 9]),
        "listed.staff.card_id": [False, False, True],
    }
    ledger.scored.append(scored_rows(list("abc"), 1, **more), {}, DAY)
    rule = Rule(name="r", when="count(card_id, '5m') > 0 AND card_id NOT IN list('staff')", then="decline")
    assert hits_of(ledger, rule, RuleSet(lists=STAFF)) == ["a"]


def test_a_card_counts_as_fraudulent_only_from_its_label_until_its_block_ends(ledger):
    days = {
        "fraud": 1,
        "before the label": 4,
        "after it": 6,
        "last day": 34.5,
        "too late": 35.5,
        "another card": 7,
    }
    ledger.scored.append(
        scored_rows(list(days), list(days.values()), card_id=["c"] * 5 + ["d"]), {}, 36 * DAY
    )
    ledger.labels.append(label_rows("fraud", 5), {}, 36 * DAY)
    for when in ("card_id IN list('fraud-cards')", "frauds(card_id, '29d') > 0"):
        assert hits_of(ledger, Rule(name="r", when=when, then="decline"), since=0) == ["after it", "last day"]


VALUES = (
    st.none()
    | st.booleans()
    | st.integers(-99, 99)
    | st.floats(-1e22, 1e22)
    | st.text('0.1e-A é\\N"İ', max_size=5)
    | st.sampled_from(["TRUE", "Null", "#N/A", "NaN"])
)


@given(st.lists(st.tuples(st.sampled_from(["my ip", "My IP", " my  ip", "other"]), VALUES), min_size=1))
def test_the_quick_reading_of_kept_keys_folds_them_as_the_scorer_does(tmp_path_factory, sent):
    ledger = Ledger(tmp_path_factory.mktemp("ledger"))
    kept = [json.dumps({name: value}, ensure_ascii=False) for name, value in sent]
    ledger.scored.append(scored_rows(range(len(sent)), 1, kept=kept), {}, 0)
    (chunk,) = ledger.scan(ledger.snapshot())
    expected = [(name != "other" and fold_category(category(value) or "")) or None for name, value in sent]
    assert compared(chunk, Field("my ip", is_feature=True)).to_pylist() == expected


def test_on_kafka_a_back_test_finds_exactly_the_payments_that_were_hit_in_shadow(
    settings, model, payments, tmp_path, capsys
):
    rule = Rule(
        name="r", when="uniques(card_id, reader, '6h') >= 2 AND amount < 40", then="decline", mode="shadow"
    )
    Announcer(settings).rules(RuleVersion(1, (rule,)))
    (sent := payments[-2000:]).to_parquet(file := tmp_path / "payments.parquet")
    flags, ledger = deployment.server_flags(settings), Ledger(settings.ledger)
    intake = Intake(settings, ledger)
    with deployment.scorer(settings, model) as scorer, closing(intake):
        assert main(["produce", str(file), *flags]) == 0
        deployment.wait_until_decided(settings, scorer)
        wait_until(lambda: intake.read_for(0.1, Event()) or ledger.scored.mark.entries == len(sent))

    scored = deployment.scored(settings)
    assert len(set(scored["partition"].to_pylist())) > 1
    assert "features.reader" not in scored.column_names
    assert len(expected := in_shadow(scored, rule)) > 100
    capsys.readouterr()
    assert (
        main(
            [
                "rules",
                "test",
                "--when",
                rule.when,
                "--hits",
                str(out := tmp_path / "hits.csv"),
                "--json",
                *flags,
            ]
        )
        == 0
    )
    assert json.loads(capsys.readouterr().out)["rules"][0]["hit"]["payments"] == len(expected)
    assert sorted(pd.read_csv(out).transaction_id) == expected
    assert Backtester(ledger).performance()[rule.name].hit.payments == len(expected)
