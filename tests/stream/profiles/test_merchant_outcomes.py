from math import nan

import numpy as np

from dubio.clock import DAY
from dubio.models.data.profiles import OF_MERCHANTS
from dubio.stream.profiles.outcome_tables import BUCKET, merge_days
from dubio.stream.profiles.outcomes import Outcomes
from tests.stream.batches import payments

OUTCOMES = Outcomes(OF_MERCHANTS, delay=7 * DAY)


def days(*rows):
    """From tuples of (merchant, day, label) or (merchant, day, label, the day it arrived)."""
    batch = payments([(None, row[1] * DAY + 5, 10, row[0]) for row in rows])
    arrivals = np.array([row[3] * DAY if row[3:] else nan for row in rows])
    return OUTCOMES.count(batch, np.array([row[2] for row in rows], dtype=float), arrivals)


def seen(state, merchant, time):
    values, _ = OUTCOMES.read(payments([(None, time, 1, merchant)]), state)
    pairs = zip(OF_MERCHANTS, values, strict=True)
    return {one.name.removeprefix("merchant_"): value.item() for one, value in pairs}


def test_features_of_a_merchant_worked_by_hand():
    state = days(("m", 0, 0), ("other", 8, 1), ("m", 9, 0), ("m", 10, 1), ("m", 10, 0), ("m", 11, 1))
    features = seen(state, "m", 18 * DAY)  # day 10 has just closed
    assert [features[f"daily_payments_{w}"] for w in ("1d", "7d", "30d")] == [2, 3 / 3, 4 / 4]
    assert [features[f"fraud_share_{w}"] for w in ("1d", "7d", "30d")] == [1 / 2, 1 / 3, 1 / 4]
    later = seen(state, "other", 20 * DAY)  # day 12 has just closed
    assert (later["latest_fraud_share"], later["days_since_first_fraud"]) == (1, 5)
    assert seen(state, "m", 17 * DAY)["days_since_first_fraud"] == 0


def test_a_day_is_not_seen_until_one_delay_after_its_end():
    state = days(("m", 9, 0), ("m", 10, 1))
    assert seen(state, "m", 18 * DAY - 1)["fraud_share_30d"] == 0
    assert seen(state, "m", 18 * DAY)["fraud_share_30d"] == 0.5


def test_a_label_that_arrives_after_its_day_has_closed_is_not_counted():
    state = days(("m", 10, 1, 12), ("m", 10, 1, 40))
    assert seen(state, "m", 18 * DAY)["fraud_share_1d"] == 0.5


def test_features_are_missing_without_labels_or_merchant_and_zero_for_a_new_one():
    assert np.isnan(list(seen(days(("m", 10, nan)), "m", 18 * DAY).values())).all()
    state = days(("m", 10, 1))
    assert np.isnan(list(seen(state, None, 18 * DAY).values())).all()
    assert np.isnan(list(seen(state, "m", 100 * DAY).values())).all()
    assert seen(state, "new", 18 * DAY)["daily_payments_30d"] == 0


def test_merging_replaces_recounted_days_and_drops_the_ancient():
    old, new = days(("m", 1, 1), ("m", 99, 0), ("m", 100, 0)), days(("m", 100, 1), ("m", 100, 1))
    merged = merge_days(old["merchant"], new["merchant"], OUTCOMES.remembered_days)
    assert np.frombuffer(merged["m"], BUCKET).tolist() == [(99, 1, 0), (100, 2, 2)]
