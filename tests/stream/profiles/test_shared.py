"""Shared outcomes, from the banks' sketches to the statistics, against a plain loop over the payments."""

from math import nan
from random import Random

import numpy as np
import pytest

from dubio.clock import DAY, HOUR
from dubio.models.data.profiles import MEASURES, MERCHANT, SHARED, Statistic, over
from dubio.stream.profiles.engine import Profiles
from dubio.stream.profiles.entities import keys_of
from dubio.stream.profiles.outcome_tables import EVERYONE
from dubio.stream.profiles.packing import Keys
from dubio.stream.profiles.shared import shared_table
from dubio.stream.profiles.sketch import DailySum, cells_of, daily_sketches, table_of
from tests.stream.profiles.streams import DELAY, START, Payment, batch_of, column, payments_of

FIRST = START // DAY
STATISTICS = [
    one
    for name, measure in MEASURES.items()
    if name.startswith(SHARED)
    for one in over(MERCHANT, name, "1d 7d" if measure.has_window else "30d")
]


def sums_of(rows):
    batch = batch_of(rows)
    sketches = daily_sketches(batch.times, keys_of(batch, MERCHANT), batch.amounts, column(rows, "label"))
    return {day: DailySum.of(sketch) for day, sketch in sketches}


def read(statistics, table, rows):
    profiles, state = Profiles(statistics, DELAY), {shared_table(MERCHANT): table}
    wanted = profiles.wanted(batch_of(rows))
    fetched = {name: {key: own[key] for key in wanted[name] if key in own} for name, own in state.items()}
    columns, unknown, _ = profiles.measure(payments_of(rows), fetched)
    return np.column_stack([columns[one.name] for one in statistics]), unknown


def defined(statistic, payment, rows, summed):
    due = (payment.time - DELAY) // DAY - 1
    if not payment.merchant_id or not summed & {due, due - 1}:
        return nan
    last, window = due if due in summed else due - 1, int(statistic.window[:-1])
    days = summed & set(range(last - window + 1, last + 1))
    own = [
        r for r in rows if r.merchant_id == payment.merchant_id and r.time // DAY in days and r.amount >= 0
    ]
    frauds = [row for row in own if row.label == 1]
    latest = [row.label == 1 for row in own if row.time // DAY == own[-1].time // DAY]
    return {
        "shared_frauds": len(frauds) if len(days) == window else nan,
        "shared_daily_payments": len(own) / len(days),
        "shared_fraud_share": len(frauds) / max(len(own), 1),
        "shared_latest_fraud_share": np.mean(latest or [0]),
        "shared_days_since_first_fraud": last + 1 - frauds[0].time // DAY if frauds else 0,
    }[statistic.measure]


@pytest.mark.parametrize("missing", [(), (9,), (9, 10, 11, 20)])
def test_every_shared_measure_equals_its_definition_whichever_days_lack_a_sum(missing):
    choice = Random(0).choice
    rows = [
        Payment(
            START + n * 2 * HOUR,
            choice([5, 5, 5, -5]),
            None,
            choice([*"abcdefg", None]),
            label=choice([0, 0, 1, nan]),
        )
        for n in range(300)
    ]
    sums = {day: one for day, one in sums_of(rows).items() if day - FIRST not in missing}
    found, unknown = read(STATISTICS, table_of(sums), rows)
    expected = np.array([[defined(one, row, rows, set(sums)) for one in STATISTICS] for row in rows])
    np.testing.assert_allclose(found, expected)
    assert np.isfinite(found).any(0).all()
    assert (unknown == (np.isnan(expected).all(1) & column(rows, "merchant_id", bool))).all()


def test_a_merchant_that_no_bank_has_seen_is_clean_but_without_sums_it_is_unknown():
    frauds, probe = (
        [Statistic(MERCHANT, "shared_frauds", "1d")],
        [Payment(START + DELAY + DAY, merchant_id="new")],
    )
    table = table_of(sums_of([Payment(START, merchant_id="old", label=1)]))
    assert [one.tolist() for one in read(frauds, table, probe)] == [[[0]], [False]]
    for lost in ({}, {key: days for key, days in table.items() if key != EVERYONE}):
        found, unknown = read(frauds, lost, probe)
        assert (np.isnan(found).item(), unknown.item()) == (True, True)


def test_a_day_without_any_label_has_no_sketch():
    rows = [Payment(START + day * DAY, merchant_id="m", label=label) for day, label in enumerate([0, nan, 1])]
    assert list(sums_of(rows)) == [FIRST, FIRST + 2]


def test_among_60000_values_a_count_is_never_too_low_and_one_in_a_hundred_is_too_high():
    keys = Keys([f"merchant {n}" for n in range(60_000)], np.arange(60_000))
    ((_, sketch),) = daily_sketches(np.zeros(60_000, int), keys, np.ones(60_000), np.zeros(60_000))
    counts = sketch[0][cells_of(keys.names)].min(1)
    assert counts.min() == 1
    assert 0.005 < (counts > 1).mean() < 0.012  # (1 − exp(−60,000 / 2¹⁸))³ is 0.0086


def test_a_values_cells_are_the_same_in_every_release():
    assert cells_of(["shop"]).tolist() == [[101593, 398164, 768963]]
