"""Payments written by hand, against what they add up to by hand."""

from datetime import date

import numpy as np
import pyarrow as pa
import pytest

from dubio.clock import DAY
from dubio.feedback.labels.delays import Delays
from dubio.feedback.labels.money import Money
from dubio.stream.batches import TIME
from tests.feedback.ledgers import label_rows, milliseconds, scored_rows

NOW, WINDOW = 200.5, 0.25
HALF_AFTER_10_DAYS = Delays(np.array([10.0, 30.0]) * DAY, np.array([0.5, 1]))
BY_RULE = {"declined": True, "rule": "blunt", "policy_action": "approve"}
CHALLENGED = {"action": "challenge", "route": "challenge", "policy_version": "challenge=0.2,0.2,0.4"}


def pay(ledger, ids, amount, day=150, *, late=0, declined=False, reviewed=False, chance=1.0, **more):
    """`late`: the days between the payment and its decision."""
    ids = np.atleast_1d(ids)
    columns = {name: np.full(len(ids), value) for name, value in ({"amount": float(amount)} | more).items()}
    for name, at in {"decided_at": day + late, "review_by": day + late + WINDOW}.items():
        columns[name] = pa.array(np.full(len(ids), milliseconds(at)), TIME)
    rows = scored_rows(ids, day, declined=declined, reviewed=reviewed, chance=chance, **columns)
    ledger.scored.append(rows, {}, int(NOW * DAY))


def tell(ledger, ids, day, is_fraud, source="investigator"):
    ledger.labels.append(label_rows(ids, day, is_fraud, source), {}, 0)


def money(ledger, currency="EUR", most=None, complaints=HALF_AFTER_10_DAYS):
    return Money.of(ledger, ledger.snapshot(), complaints, currency, most)


def ending(ledger):
    total = money(ledger).total
    return total.paid, total.fraud_missed, total.fraud_stopped, total.false_declines


PASSED, MISSED, STOPPED, TURNED_AWAY = (100, 0, 0, 0), (100, 100, 0, 0), (0, 0, 100, 0), (0, 0, 0, 100)


@pytest.mark.parametrize("late", [0, 500], ids=["live", "replayed"])
@pytest.mark.parametrize(
    ("leans_to_decline", "labels", "expected"),
    [
        (False, [], PASSED),
        (False, [(0.1, True)], STOPPED),
        (True, [(0.1, False)], PASSED),
        (False, [(0.3, True)], MISSED),
        (True, [(0.3, False)], TURNED_AWAY),
        (False, [(0.1, True), (0.2, False)], TURNED_AWAY),
        (True, [(0.2, True), (0.1, False)], MISSED),
        (True, [(0.1, False), (20, True, "chargeback")], MISSED),
        (False, [(0.1, True), (2, False, "customer")], TURNED_AWAY),
    ],
)
def test_a_review_ends_by_its_first_verdict_if_that_is_in_time(
    ledger, leans_to_decline, labels, expected, late
):
    pay(ledger, "t", 100, declined=leans_to_decline, reviewed=True, late=late)
    for after, *said in labels:
        tell(ledger, "t", 150 + after, *said)
    assert ending(ledger) == expected


def test_a_verdict_on_a_payment_that_was_not_reviewed_does_not_stop_it(ledger):
    pay(ledger, "t", 100)
    tell(ledger, "t", 150.1, True)
    assert ending(ledger) == MISSED


def test_declines_without_a_label_go_by_the_model_until_audits_say_otherwise(ledger):
    pay(ledger, "silent", 1000, declined=True, chance=0.05, fraud_probability=0.9)
    assert ending(ledger) == pytest.approx((0, 0, 900, 100))

    # 30 audits of another week: half of them are fraud, but only a quarter of their value.
    for name, amount, is_fraud in (("f", 10, True), ("g", 30, False)):
        ids = [f"{name}{n}" for n in range(15)]
        pay(ledger, ids, amount, 120, declined=True, reviewed=True, chance=0.05)
        tell(ledger, ids, 120.1, is_fraud)
    total = money(ledger).total
    assert (total.fraud_stopped, total.fraud_stopped_confirmed) == pytest.approx((150 + 575, 150))
    assert (total.false_declines, total.paid) == pytest.approx((425, 450))


def test_a_rule_s_declines_are_undetermined_until_one_is_audited(ledger):
    pay(ledger, "silent", 1000, chance=0.05, fraud_probability=0.0, **BY_RULE)
    pay(ledger, "let through", 7, rule="friends", policy_action="decline", fraud_probability=0.9)
    assert (ending(ledger), money(ledger).total.undetermined) == ((7, 0, 0, 0), 1000)

    pay(ledger, "audit", 50, reviewed=True, chance=0.05, **BY_RULE)
    tell(ledger, "audit", 150.1, True)
    found = money(ledger)
    # From 0 to a half by all its audits, and to three quarters by that week's.
    assert (ending(ledger), found.total.undetermined) == ((7, 0, 800, 250), 0)
    assert list(found.by_stopper) == ["rules"]


def test_a_challenge_ends_by_its_result(ledger):
    amounts = {"failed": 1000, "gave up": 200, "passed": 30, "fooled": 4, "untold": 70, "charged back": 5}
    for name, amount in amounts.items():
        pay(ledger, name, amount, fraud_probability=0.25, **CHALLENGED)
    tell(ledger, list(amounts)[:4], 150.01, [True, True, False, False], "authentication")
    tell(ledger, "gave up", 151, False, "customer")
    tell(ledger, ["fooled", "charged back"], 170, True, "chargeback")
    # Frauds that fail: 0.25 × 0.6. Customers who give up: 0.75 × 0.2.
    assert ending(ledger) == pytest.approx((39, 9, 500, 700))
    assert (money(ledger).total.undetermined, list(money(ledger).by_stopper)) == (70, ["challenges"])


def test_only_live_spending_of_90_days_in_the_model_s_currency_counts(ledger):
    pay(ledger, "first day", 1, 111)
    pay(ledger, "stated", 20, currency="EUR")
    pay(ledger, "by number", 300, currency="978")
    pay(ledger, "too old", 4000, 110.9)
    pay(ledger, "refund", -4000)
    pay(ledger, "history", 4000, backfill=True)
    pay(ledger, "yen", 4000, currency="JPY")
    tell(ledger, ["yen", "history", "too old"], 160, True, "chargeback")
    for currency in ("EUR", None):
        found = money(ledger, currency)
        assert (found.currency, found.total.paid, found.total.fraud_missed) == ("EUR", 321, 0)
        assert (found.unconverted, len(found.by_day)) == (1, 90)


def test_each_day_has_its_rate_and_how_complete_its_labels_are(ledger):
    for day, name in ((150, "old"), (185, "middling"), (199, "young")):
        pay(ledger, name, 900, day)
        pay(ledger, f"{name} fraud", 100, day, reviewed=name == "young")
    tell(ledger, ["old fraud", "middling fraud"], 196, True, "chargeback")
    tell(ledger, "young fraud", 199.5, True)
    found = money(ledger)
    days = {day: (one.fraud_rate, one.labels_complete) for day, one in found.by_day.items() if one.paid}
    assert days == {date(1970, 5, 31): (0.1, 1), date(1970, 7, 5): (0.1, 0.5), date(1970, 7, 19): (0.1, 0)}
    assert (found.total.labels_complete, found.fraud_missed_expected) == (0.5, 100 + 200 / 0.5)

    unknown = money(ledger, complaints=Delays(np.empty(0), np.empty(0)))
    assert (unknown.total.labels_complete, unknown.fraud_missed_expected) == (None, None)


def test_sampled_payments_stand_for_the_others_and_frauds_only_for_themselves(ledger):
    pay(ledger, np.arange(40_000), 10)
    pay(ledger, np.arange(40_000, 60_000), 10, declined=True, chance=0.05, fraud_probability=0.75)
    tell(ledger, np.arange(100), 170, True, "chargeback")
    total = money(ledger, most=6000).total
    assert total.fraud_missed == 1000
    assert total.paid != 400_000
    assert (total.paid, total.fraud_stopped, total.false_declines) == pytest.approx(
        (400_000, 150_000, 50_000), rel=0.06
    )


def test_there_is_no_money_without_live_payments_and_none_in_other_currencies(ledger):
    pay(ledger, "history", 10, backfill=True)
    assert money(ledger) is None
    pay(ledger, "yen", 10, currency="JPY")
    assert (ending(ledger), money(ledger).total.fraud_rate) == ((0, 0, 0, 0), None)
