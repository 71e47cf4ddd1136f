import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from tests.feedback.ledgers import label_rows, scored_rows

RANKED = ["chargeback", "customer", "investigator"]
PAYMENTS = {"a": 1, "b": 4}


def verdicts(ledger, snapshot):
    facts = ledger.facts(snapshot).dropna(subset="label")
    return {row.transaction_id: (bool(row.label), row.source) for row in facts.itertuples()}


def by_hand(labels, day):
    """The rule as the docs state it."""
    found = {}
    for payment in (name for name, paid in PAYMENTS.items() if paid <= day):
        for source in reversed(RANKED):
            said = [
                label for label in labels if (label[0], label[3]) == (payment, source) and label[1] <= day
            ]
            if said and (latest := sorted(said, key=lambda label: label[1])[-1][2]) is not None:
                found[payment] = latest, source
    return found


LABEL = st.tuples(
    st.sampled_from(["a", "b", "unknown"]),
    st.integers(0, 8),
    st.sampled_from([True, False, None]),
    st.sampled_from(RANKED),
)


@settings(max_examples=30)
@given(labels=st.lists(LABEL, min_size=4, max_size=14), day=st.integers(0, 9))
def test_labels_in_any_order_give_what_was_known_at_the_time(tmp_path_factory, labels, day):
    ledger = Ledger(tmp_path_factory.mktemp("ledger"))
    ledger.scored.append(scored_rows(list(PAYMENTS), list(PAYMENTS.values())), {}, 0)
    ledger.labels.append(pa.concat_tables(label_rows(*label) for label in labels), {}, 0)
    assert verdicts(ledger, ledger.snapshot(day * DAY)) == by_hand(labels, day)


def test_a_withdrawn_chargeback_leaves_the_investigators_verdict(ledger):
    ledger.scored.append(scored_rows(["a"], 1), {}, 0)
    for label in (("a", 2, False, "investigator"), ("a", 9, None), ("a", 5, True)):
        ledger.labels.append(label_rows(*label), {}, 0)
    known = [verdicts(ledger, ledger.snapshot(day * DAY)).get("a") for day in (1, 2, 5, 9)]
    assert known == [None, (False, "investigator"), (True, "chargeback"), (False, "investigator")]


def test_a_snapshot_is_not_changed_by_what_arrives_later(ledger):
    ledger.scored.append(scored_rows(["a"], 1), {}, 10 * DAY)
    snapshot = ledger.snapshot()
    ledger.scored.append(scored_rows(["late"], 1), {}, 10 * DAY)
    ledger.labels.append(label_rows(["a", "late"], 2), {}, 0)
    assert (len(ledger.facts(snapshot)), verdicts(ledger, snapshot)) == (1, {})
    assert len(verdicts(ledger, ledger.snapshot())) == 2


def test_what_is_sent_twice_counts_once_and_from_the_first_time(ledger):
    ledger.scored.append(scored_rows(["a", "a"], 1, declined=[False, True]), {}, 30 * DAY)
    ledger.labels.append(label_rows("a", [20, 3, 3]), {}, 0)
    assert ledger.facts(ledger.snapshot()).declined.tolist() == [False]
    assert ledger.delays(ledger.snapshot())[["delay", "age"]].to_numpy().tolist() == [[2 * DAY, 29 * DAY]]


def test_an_assumed_time_is_no_delay_and_an_early_label_has_none(ledger):
    ledger.scored.append(scored_rows(["a", "b"], 5), {}, 30 * DAY)
    ledger.labels.append(pa.concat_tables([label_rows("a", 12, assumed=True), label_rows("b", 2)]), {}, 0)
    assert ledger.delays(ledger.snapshot()).delay.tolist() == [0]


def test_a_large_ledger_is_sampled_but_keeps_every_fraud(ledger):
    ledger.scored.append(scored_rows(np.arange(20_000), 1), {}, 9 * DAY)
    ledger.labels.append(label_rows(np.arange(50), 2), {}, 0)
    facts = ledger.facts(ledger.snapshot(), most=2000)
    assert (facts.label == 1).sum() == 50
    assert len(facts) == pytest.approx(2000, rel=0.1)
    assert facts.stands_for.sum() == pytest.approx(20_000, rel=0.1)


def test_rows_come_back_in_the_order_asked_whatever_columns_their_model_had(ledger):
    ledger.scored.append(scored_rows(["a"], 1, x=["text"]), {}, 0)
    ledger.scored.append(scored_rows(["b", "c"], 1, x=[1.0, 2.0]), {}, 0)
    found = ledger.rows(np.array([2, 0]), pa.schema({"transaction_id": pa.string(), "x": pa.float64()}))
    assert found.to_pydict() == {"transaction_id": ["c", "a"], "x": [2.0, None], "entry": [2, 0]}


@pytest.mark.parametrize(("day", "source"), [(3, "chargeback"), (20, "investigator")])
def test_any_real_label_outranks_a_historys_presumption_of_innocence(ledger, day, source):
    ledger.scored.append(scored_rows(["a"], 1), {}, 30 * DAY)
    ledger.labels.append(label_rows("a", day, source=source), {}, 0)
    ledger.labels.append(label_rows("a", 8, is_fraud=False, assumed=True, presumed=True), {}, 0)
    assert verdicts(ledger, ledger.snapshot()) == {"a": (True, source)}


def test_an_imported_reversal_counts_although_its_time_is_assumed(ledger):
    ledger.scored.append(scored_rows(["a"], 1), {}, 40 * DAY)
    ledger.labels.append(
        pa.concat_tables([label_rows("a", 5), label_rows("a", 30, False, assumed=True)]), {}, 0
    )
    assert verdicts(ledger, ledger.snapshot()) == {"a": (False, "chargeback")}


def test_a_backfill_shows_delays_only_once_its_chargebacks_have_their_dates(ledger):
    ledger.scored.append(scored_rows(["a", "b", "c"], [0, 1, 50], backfill=[True] * 3), {}, 0)
    ledger.scored.append(scored_rows(["live"], 60), {}, 90 * DAY)
    ledger.labels.append(label_rows(["a", "b"], [7, 8], assumed=True), {}, 0)
    ledger.labels.append(label_rows(["c", "live"], [80, 62]), {}, 0)
    assert (ledger.delays(ledger.snapshot()).delay / DAY).tolist() == [2]
    ledger.labels.append(label_rows(["a", "b"], [3, 21]), {}, 0)
    assert (ledger.delays(ledger.snapshot()).delay / DAY).tolist() == [3, 20, 30, 2]


def test_retention_keeps_a_label_as_long_as_its_payment(ledger):
    ledger.scored.append(scored_rows(["gone", "early", "late"], [1, 50.1, 50.9]), {}, 110 * DAY)
    ledger.labels.append(label_rows(["gone", "early"], [2, 50.2]), {}, 0)
    ledger.tidy(keep_from=int(50.5 * DAY))
    assert verdicts(ledger, ledger.snapshot()).keys() == {"early"}
    assert ledger.label_matches() == (1, 0)


def test_new_labels_count_once_even_if_dated_before_the_snapshot(ledger):
    ledger.labels.append(label_rows(["known", "postdated"], [5, 12]), {}, 0)
    before = ledger.snapshot(10 * DAY)
    ledger.labels.append(
        label_rows(["known", "backdated", "twice", "twice", "future"], [11, 3, 11, 11, 30]), {}, 0
    )
    assert ledger.labels_between(before, 20 * DAY) == 3
