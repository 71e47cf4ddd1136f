"""Every measure against its definition. A new one is drawn from `MEASURES`, and fails until it has one."""

from math import nan
from random import Random

import numpy as np
import pytest

from dubio.clock import DAY, HOUR, MINUTE, SECOND
from dubio.models.data.profiles import CARD, MEASURES, MERCHANT, SHARED, Source, Statistic
from dubio.stream.profiles.engine import Profiles, apply
from dubio.stream.profiles.outcome_tables import count_reports
from dubio.stream.profiles.packing import Keys
from dubio.stream.state.stores import MemoryStore, RedisStore
from tests.stream.profiles.definitions import expected
from tests.stream.profiles.streams import (
    BUSY,
    DELAY,
    START,
    Payment,
    batch_of,
    features_of,
    followed,
    payments_of,
    stream,
)

DEVICE, COMPOSITE = ("device",), ("device", "region")
READ = {0: (), 1: MERCHANT, 2: ("latitude", "longitude")}
OWN = {name: measure for name, measure in MEASURES.items() if not name.startswith(SHARED)}
"""The others are in test_shared.py."""


def statistics_of(*entities, sources=tuple(Source)):
    found = []
    for name, (source, has_window, columns) in OWN.items():
        windows = ["1d", "7d", "90d"] if source is Source.OUTCOMES else ["10m", "1h", "1d", "7d", "90d"]
        found += [
            Statistic(entity, name, window, READ[columns])
            for entity in entities
            for window in (windows if has_window else ["30d"])
            if source in sources and (source is not Source.CARD or entity == CARD)
        ]
    return found


def cuts_of(rows, seed):
    """The whole at once, and uneven batches of which some are empty."""
    cuts = Random(seed).choices(range(len(rows)), k=len(rows) // 12)
    return [(), sorted([0, *cuts, cuts[0], len(rows)])]


def assert_as_defined(statistics, rows, *found, only=slice(None)):
    for place, statistic in enumerate(statistics):
        defined = np.fromiter(expected(statistic, rows, np.arange(len(rows))[only]), float)
        for features in found:
            # Logarithms are kept in fixed point.
            np.testing.assert_allclose(features[only, place], defined, 1e-6, 1e-3, err_msg=statistic.name)


@pytest.mark.parametrize("entity", [CARD, DEVICE, COMPOSITE, ("region", "card_id")], ids="+".join)
def test_every_measure_equals_its_definition_however_the_stream_is_cut(entity):
    statistics, rows = statistics_of(entity), stream(len("".join(entity)), 130)
    assert {one.measure for one in statistics_of(CARD)} == OWN.keys()
    found = [features_of(statistics, rows, cuts) for cuts in cuts_of(rows, 0)]
    assert np.isfinite(found[0]).any(axis=0).all()
    assert_as_defined(statistics, rows, *found)


@pytest.mark.parametrize("seed", range(2))
def test_late_rows_see_what_arrived_before_them_and_is_not_dated_after_them(seed):
    statistics = statistics_of(CARD, DEVICE)
    rows = stream(seed, 90, lateness=(0, 0, 0, 1, SECOND, MINUTE, HOUR, 5 * DAY))
    assert_as_defined(statistics, rows, *(features_of(statistics, rows, cuts) for cuts in ((), range(1, 90))))


@pytest.mark.parametrize("windows", ["10m 1h 1d 7d 90d", "1h", "1h 7d", "1d"])
def test_a_busy_value_stays_exact_while_its_cells_are_merged_and_forgotten(windows):
    every = statistics_of(DEVICE, sources=[Source.TRAFFIC, Source.UNIQUES])
    statistics, rows = (
        [one for one in every if one.window in windows.split()],
        stream(len(windows), 500, BUSY),
    )
    found = [features_of(statistics, rows, cuts) for cuts in (range(3, 500, 3), range(170, 500, 170))]
    assert_as_defined(statistics, rows, *found, only=slice(0, None, 5))


def test_late_rows_leave_a_busy_value_exact_for_the_punctual_ones():
    statistics = statistics_of(DEVICE, sources=[Source.TRAFFIC, Source.UNIQUES])
    rows = stream(0, 400, BUSY, lateness=(0, 0, 0, MINUTE, HOUR, 2 * DAY))
    times = np.array([row.time for row in rows])
    found = features_of(statistics, rows, range(9, 400, 9))
    assert_as_defined(statistics, rows, found, only=times == np.maximum.accumulate(times))


def test_a_count_of_distinct_values_is_exact_up_to_its_cap():
    statistics = [Statistic(DEVICE, "uniques", window, CARD) for window in ("10m", "1d")]
    card = Random(0).randrange
    rows = [Payment(START + n * 10 * SECOND, card_id=str(card(600)), device="d") for n in range(700)]
    found = features_of(statistics, rows, range(40, 700, 40))
    assert found[-1, 1] == 256
    assert_as_defined(statistics, rows, found, only=slice(0, None, 7))


@pytest.fixture(params=["memory", pytest.param("redis", marks=pytest.mark.server)])
def store(request):
    return MemoryStore({}) if request.param == "memory" else RedisStore(request.getfixturevalue("settings"))


def test_two_scorers_that_write_to_the_same_values_in_turn_lose_and_double_nothing(store):
    """Both read before either writes, so the second finds a value that the first has added to or merged."""
    statistics = statistics_of(CARD, DEVICE, sources=[Source.TRAFFIC, Source.UNIQUES])
    profiles = Profiles([*statistics, *statistics_of(DEVICE, sources=[Source.TRAVEL])], DELAY)
    rows, mirror, rewritten = stream(1, 720, BUSY), {}, set()
    wanted = profiles.wanted(batch_of(rows))
    for turn, start in enumerate(range(0, 700, 20)):
        state, _ = store.read(wanted)
        batches = (payments_of(rows[start + partition : start + 20 : 2]) for partition in (0, 1))
        for partition, (_, _, updates) in enumerate([profiles.measure(batch, state) for batch in batches]):
            assert store.write(updates, {partition: turn}, {partition: turn + 1})
            apply(updates, mirror)
            rewritten |= {name.partition(".")[0] for name, one in updates.items() if any(one.replaced)}

    state, checkpoints = store.read(wanted, profiles.traffic, [0, 1])
    assert rewritten >= {"traffic", "uniques", "travel"}
    assert (state, checkpoints) == (mirror, {table: {0: 35, 1: 35} for table in profiles.traffic})
    found = np.zeros((720, len(statistics)))
    found[700:] = followed(statistics, (last := payments_of(rows[700:])).batch, (), state, last.priced)
    assert_as_defined(statistics, rows, found, only=slice(700, None))


def test_the_time_since_the_last_payment_looks_past_a_cell_that_starts_later():
    rows = [Payment(START + second * SECOND, device="d") for second in (0, 100, 50, 120)]
    assert features_of([Statistic(DEVICE, "seconds_since_last")], rows, [2, 3])[-1].item() == 20


def test_values_are_put_and_deleted_and_a_table_is_cleared_with_its_checkpoints(store):
    profiles = Profiles(statistics_of(CARD, sources=[Source.CARD]), DELAY)
    assert store.write(profiles.measure(payments_of(stream(0, 20)), {}).updates, {0: 0}, {0: 20})
    store.put("merchant", {"kept": b"1", "deleted": b"2"})
    store.put("merchant", {"deleted": b""})
    store.clear("card")
    state, checkpoints = store.read({"card": ["a"], "merchant": ["kept", "deleted"]}, ["card"], [0])
    assert (state.get("card", {}), state["merchant"], checkpoints) == ({}, {"kept": b"1"}, {"card": {0: 0}})


@pytest.mark.parametrize("gap", [10, MINUTE, 2 * HOUR])
def test_a_values_bytes_stay_bounded_however_busy_it_is(gap):
    statistics = statistics_of(DEVICE, sources=[Source.TRAFFIC, Source.UNIQUES, Source.TRAVEL])
    batch, state = (
        batch_of([Payment(START + n * gap, 1, None, str(n), "d", 0, 1, 1) for n in range(10_000)]),
        {},
    )
    for start in range(0, len(batch), 250):
        followed(statistics, batch[start : start + 250], (), state)
        assert max(len(table["d"]) for table in state.values()) < 14_000
    reports = count_reports(START + np.arange(10_000) * 12 * MINUTE, Keys(["d"], np.zeros(10_000, int)))
    assert len(reports["d"]) <= (32 + 84) * 8


@pytest.mark.parametrize("seed", range(5))
def test_changing_labels_that_have_not_arrived_changes_no_feature(seed):
    statistics, rows = statistics_of(MERCHANT, COMPOSITE, sources=[Source.OUTCOMES]), stream(seed, 200, BUSY)
    now, choice = rows[150].time, Random(seed).choice

    def changed(row):
        known_at = row.time + DELAY if np.isnan(row.label_time) else max(row.label_time, row.time)
        return row._replace(label=choice([0, 1, nan])) if known_at > now else row

    before, after = (features_of(statistics, some) for some in (rows, [*map(changed, rows)]))
    np.testing.assert_array_equal(before[:151], after[:151])
    assert not np.array_equal(before, after, equal_nan=True)
