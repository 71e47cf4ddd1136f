"""Planted delays and planted fraud, against what Dubio makes of the labels that have come."""

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.feedback.labels.delays import Delays
from dubio.feedback.labels.estimates import Status
from dubio.feedback.labels.weights import evidence
from tests.feedback.ledgers import label_rows, milliseconds, scored_rows

PLANTED = {
    "log-normal": lambda rng, size: 20 * rng.lognormal(0, 0.7, size),
    "exponential": lambda rng, size: rng.exponential(20, size),
    "uniform": lambda rng, size: rng.uniform(5, 50, size),
    "quick or slow": lambda rng, size: np.where(rng.random(size) < 0.3, 2, 25) * rng.lognormal(0, 0.5, size),
    "fixed": lambda rng, size: np.full(size, 7.0),
}


@pytest.mark.parametrize("shape", PLANTED)
def test_the_median_is_recovered_although_long_delays_are_hidden(shape):
    rng = np.random.default_rng(0)
    delays, ages = PLANTED[shape](rng, 10_000), rng.uniform(0, 75, 10_000)
    seen = delays <= ages
    fitted = Delays.fit(milliseconds(delays[seen]), milliseconds(ages[seen]))
    assert fitted.quantile(0.5) / DAY == pytest.approx(np.median(delays), rel=0.1)
    assert fitted.arrived(milliseconds(ages)).mean() == pytest.approx(seen.mean(), rel=0.1)
    assert shape == "fixed" or np.median(delays[seen]) < 0.9 * np.median(delays)


def test_a_fresh_attack_s_labels_do_not_undo_a_fixed_delay():
    fresh = np.append(np.linspace(0.015, 0.026, 25), np.linspace(0.96, 0.997, 11))
    delays, ages = np.append(np.ones(77), fresh), np.append(np.linspace(1, 11.5, 77), fresh + 0.001)
    assert Delays.fit(milliseconds(delays), milliseconds(ages)).arrived(milliseconds([2])) > 0.99


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("oldest", [7.01, 7.05, 7.2])
def test_a_fixed_delay_is_believed_as_soon_as_its_first_labels_have_come(oldest, jitter):
    rng = np.random.default_rng(100)
    ages, delays = rng.uniform(7 + jitter, oldest, 100), 7 + rng.uniform(0, jitter, 100)
    fitted = Delays.fit(milliseconds(delays), milliseconds(ages))
    assert fitted.quantile(0.9) / DAY == pytest.approx(7, abs=0.011)
    assert fitted.arrived(milliseconds([6.9, 7.01])).tolist() == [0, 1]


def test_the_first_labels_of_a_narrow_delay_are_not_taken_for_a_long_one():
    rng = np.random.default_rng(0)
    delays, ages = rng.normal(7, 0.1, 2000), rng.uniform(6, 7.05, 2000)
    fitted = Delays.fit(milliseconds(delays[delays <= ages]), milliseconds(ages[delays <= ages]))
    assert fitted.quantile(0.5) / DAY == pytest.approx(7, rel=0.2)


def test_silence_counts_in_training_once_a_fixed_delay_has_passed(ledger):
    days = np.linspace(0, 0.04, 40)
    ledger.scored.append(scored_rows(np.arange(40), days), {}, 0)
    ledger.scored.append(scored_rows(["ripe", "young"], [0.02, 3]), {}, int(7.05 * DAY))
    ledger.labels.append(label_rows(np.arange(40), days + 7), {}, 0)
    weights = evidence(ledger, ledger.snapshot())[0].set_index("transaction_id").weight
    assert (weights["ripe"], weights["young"]) == (1, 0)


def test_too_few_labels_let_no_silence_count():
    fitted = Delays.fit(milliseconds([1, 2]), milliseconds([90, 90]))
    assert (fitted.arrived(milliseconds([1000])).tolist(), fitted.quantile(0.5)) == ([0], None)


def planted_bank(ledger, audit_declines, answered=1.0):
    """75 days of a weak model, with audits and log-normal chargebacks. Returns the last 30 days' truth."""
    rng, size = np.random.default_rng(1), 300_000
    ids, days, is_fraud = np.arange(size), np.sort(rng.uniform(0, 75, size)), rng.random(size) < 0.04
    score = rng.normal(size=size) + 2.2 * is_fraud
    declined, doubted = score > 2.4, np.abs(score - 2.4) < 0.2
    chance = np.select([doubted, declined], [1, audit_declines], 0.002)
    reviewed = rng.random(size) < chance
    judged = reviewed & (rng.random(size) < answered)
    charged_back = is_fraud & ~declined & ~judged
    ledger.scored.append(
        scored_rows(ids, days, declined=declined, reviewed=reviewed, chance=chance), {}, 75 * DAY
    )
    ledger.labels.append(
        label_rows(ids[judged], days[judged] + 0.01, is_fraud[judged], "investigator"), {}, 0
    )
    arrivals = days + PLANTED["log-normal"](rng, size)
    ledger.labels.append(label_rows(ids[charged_back], arrivals[charged_back]), {}, 0)
    is_fraud, declined = is_fraud[days >= 45], declined[days >= 45]
    return is_fraud.mean(), is_fraud[declined].mean(), declined[is_fraud].mean()


@pytest.mark.parametrize("answered", [1, 0.5])
def test_corrected_estimates_hold_where_the_naive_one_does_not(ledger, answered):
    fraud_rate, precision, recall = planted_bank(ledger, audit_declines=0.2, answered=answered)
    status = Status.of(ledger, ledger.snapshot())
    found = status.estimates
    assert (found.fraud_rate, found.precision, found.recall) == pytest.approx(
        (fraud_rate, precision, recall), rel=0.1
    )
    assert found.naive_fraud_rate < 0.5 * fraud_rate
    assert status.latency["chargeback"].median == pytest.approx(20, rel=0.1)
    assert status.latency["investigator"].median == pytest.approx(0.01, rel=0.01)


def test_without_audits_nothing_is_claimed_of_declines(ledger):
    planted_bank(ledger, audit_declines=0)
    ledger.scored.append(scored_rows(["protested"], 70, declined=True), {}, 75 * DAY)
    ledger.labels.append(label_rows("protested", 71, False, "customer"), {}, 0)
    found = Status.of(ledger, ledger.snapshot()).estimates
    assert (found.fraud_rate, found.precision, found.recall) == (None, None, None)


def test_each_kind_of_payment_gets_its_weight(ledger):
    # Half of all complaints take 10 days, and half take 30.
    ledger.scored.append(scored_rows(np.arange(200), 0), {}, 0)
    ledger.labels.append(label_rows(np.arange(200), np.tile([10, 30], 100)), {}, 0)
    for rows in (
        scored_rows(["old", "middling", "young"], [800, 980, 995]),
        scored_rows(["declined"], 800, declined=True, chance=0.05),
        scored_rows(["audited"], 995, declined=True, reviewed=True, chance=0.05),
        scored_rows(["doubted"], 995, reviewed=True, chance=1.0),
    ):
        ledger.scored.append(rows, {}, 1000 * DAY)
    ledger.labels.append(label_rows(["audited", "doubted"], 995.1, source="investigator"), {}, 0)
    weighed = evidence(ledger, ledger.snapshot(), since=DAY)[0].set_index("transaction_id")
    expected = {"old": 1, "middling": 0.5, "young": 0, "declined": 0, "audited": 20, "doubted": 1}
    assert weighed.weight.to_dict() == pytest.approx(expected, abs=0.01)
