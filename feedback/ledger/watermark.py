"""The event-time watermark of the transaction stream, which may be years from wall-clock time."""

import numpy as np
import pyarrow as pa

from ...arrays import Ints
from ...clock import DAY, SECOND
from ...stream.profiles.derivation import FARTHEST_AHEAD

IDLE = 30 * SECOND
"""A partition that is silent for this long, while others are scored, stops holding the watermark back."""


WITNESSES = 50
"""Rows that it takes to move a partition on by more than a day. One stray date must not age the ledger."""


class Watermark:
    """The event-time watermark: the least of the active partitions' newest timestamps.

    It never goes back, nor ahead of the wall clock.
    """

    def __init__(self, start: int) -> None:
        self._now = start
        self._latest: dict[int, Ints] = {}
        self._heard: dict[int, int] = {}

    def observe(self, rows: pa.Table, scored_at: int) -> None:
        partitions, times = rows["partition"].to_numpy(), rows["timestamp"].cast(pa.int64()).to_numpy()
        believable = times <= scored_at + FARTHEST_AHEAD
        for partition in np.unique(partitions[believable]).tolist():
            before = self._latest.get(partition, np.full(WITNESSES if self._now else 0, self._now))
            arrived = times[believable & (partitions == partition)].clip(max=scored_at)
            self._latest[partition] = np.sort(np.append(before, arrived))[-WITNESSES:]
            self._heard[partition] = max(scored_at, self._heard.get(partition, 0))

    def advance(self) -> int:
        """The new watermark. Call this only once all of `scored` is read, or a partition may be missed."""
        active_since = max(self._heard.values(), default=0) - IDLE
        active = (
            self._latest[partition] for partition, heard in self._heard.items() if heard >= active_since
        )
        newest = [int(times[times <= times[0] + DAY][-1]) for times in active]
        self._now = max(self._now, min(newest, default=0))
        return self._now
