import numpy as np

from dubio.clock import DAY
from dubio.feedback.ledger.watermark import IDLE, WITNESSES, Watermark
from tests.feedback.ledgers import scored_rows

WALL = 1000 * DAY


def hear(clock, days_by_partition, at=WALL, rows=WITNESSES):
    partitions, days = map(list, zip(*days_by_partition * rows, strict=True))
    clock.observe(scored_rows(np.arange(len(days)), days, partition=partitions), at)
    return clock.advance() / DAY


def test_the_clock_follows_the_slowest_partition_until_that_falls_silent():
    clock = Watermark(0)
    assert hear(clock, [(0, 5), (1, 9), (0, 4)]) == 5
    assert hear(clock, [(1, 12)], WALL + IDLE) == 5
    assert hear(clock, [(1, 13)], WALL + IDLE + 1) == 13
    assert hear(clock, [(0, 6)], WALL + IDLE + 2) == 13


def test_the_future_does_not_move_it():
    clock = Watermark(3 * DAY)
    assert hear(clock, [(0, 5000)]) == 3
    assert hear(clock, [(0, 1000.5)]) == 1000


def test_a_stray_date_does_not_move_it_even_after_a_restart():
    clock = Watermark(3 * DAY)
    assert hear(clock, [(0, 900)], rows=5) == 3
    assert hear(clock, [(0, 3.5)], rows=1) == 3.5
