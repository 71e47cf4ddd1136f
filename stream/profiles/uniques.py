"""Distinct values of another column, such as the cards that one device has tried.

A value's state is a log of sightings, to which scorers append. Only the latest of each member matters.
"""

from collections.abc import Sequence
from typing import Annotated, Any
from zlib import crc32

import numpy as np

from ...arrays import Floats
from ...clock import SECOND
from ...compiled import Matrix, Out, Vector, compiled, subroutine
from ...models.data.profiles import Statistic
from .entities import keys_of
from .packing import (
    Arrived,
    Cells,
    Changes,
    bisect,
    by_owner_and_time,
    changes,
    places_from_the_end,
    span_of,
    starts_of_runs,
    unpack,
)
from .profile import Payments, State, TrafficProfile, table_name

SIGHTING = np.dtype([("second", "<u4"), ("member", "<u4")])
MOST_MEMBERS = 256
"""A value remembers its latest so many, and so a count stops here."""

_Sightings = Annotated[Vector[np.void], SIGHTING]


class Uniques(TrafficProfile):
    """For one entity, the number of distinct values of one column."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__(statistics)
        self._of = statistics[0].of
        self._windows = np.array([one.seconds for one in statistics])
        self.name = table_name("uniques", self.entity, self._of, self.memory)

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        batch = payments.batch
        (keys, places), members = keys_of(batch, self.entity), keys_of(batch, self._of)
        stored, rows = unpack(state.get(self.name, {}), keys, SIGHTING), places.argsort(kind="stable")
        seconds, counted = batch.times // SECOND, payments.counted & (members.places >= 0) & (places >= 0)
        sightings = np.empty(len(rows), SIGHTING)
        sightings["second"] = seconds
        sightings["member"] = np.array([*map(crc32, map(str.encode, members.names)), 0])[members.places]

        features, is_due = (
            np.full((len(self._windows), len(rows)), np.nan),
            np.zeros(len(stored.owners), bool),
        )
        line = np.empty(len(stored.owners) + len(rows), SIGHTING)
        _follow(
            *stored,
            places[rows],
            rows,
            seconds,
            sightings,
            counted,
            self._windows,
            self.memory,
            line,
            features,
            is_due,
        )
        due, arriving = stored.take(is_due), Cells(places, sightings).take(rows := rows[counted[rows]])
        return list(features), changes(
            Arrived(keys, rows, arriving), due, self._latest(due), self._latest(arriving)
        )

    def _latest(self, cells: Cells) -> Cells:
        """Each owner's latest members, once each."""
        if starts_of_runs(cells.owners).all():
            return cells
        members = by_owner_and_time(cells.owners, cells.records["member"].astype(np.int64))
        order = np.lexsort((-cells.records["second"].astype(np.int64), members))
        cells = cells.take(order[starts_of_runs(members[order])])
        seconds = cells.records["second"].astype(np.int64)
        order = by_owner_and_time(cells.owners, seconds).argsort(kind="stable")
        seconds, later = seconds[order], places_from_the_end(cells.owners)
        newest = seconds[np.arange(len(later)) + later]
        return cells.take(order[(later < MOST_MEMBERS) & (seconds > newest - self.memory)])


@compiled
def _follow(
    stored_owners: Vector[np.int64],
    stored: _Sightings,
    owners: Vector[np.int64],
    rows: Vector[np.int64],
    seconds: Vector[np.int64],
    sightings: _Sightings,
    counted: Vector[np.bool_],
    windows: Vector[np.int64],
    memory: int,
    line: Out[_Sightings],
    counts: Out[Matrix[np.float64]],
    is_due: Out[Vector[np.bool_]],
) -> None:
    """Count for the `rows`, which are sorted by their `owners`, and mark the logs that hold much in vain.

    `line` holds one owner at a time: the latest sighting of each of its members, in time order.
    """
    times = line["second"]
    for owner in range(owners[-1] + 1 if len(owners) else 0):
        (first, last), (start, end), length = span_of(stored_owners, owner), span_of(owners, owner), 0
        for at in range(first, last):
            length = _sight(line, length, stored[at])
        needed = length - bisect(times, 0, length, seconds[rows[end - 1]] - memory + 1)
        for at in range(first, last):
            is_due[at] = last - first > 1.25 * min(needed, MOST_MEMBERS) + 8

        for row in rows[start:end]:
            until = bisect(times, 0, length, seconds[row] + 1)
            for at, window in enumerate(windows):
                counts[at, row] = min(
                    until - bisect(times, 0, until, seconds[row] + 1 - window), MOST_MEMBERS
                )
            if counted[row]:
                length = _sight(line, length, sightings[row])


@subroutine
def _sight(line: _Sightings, length: int, sighting: Any) -> int:
    """Move a member to its latest time, and give the line's new length."""
    member, at = sighting["member"], length - 1
    while at >= 0 and line[at]["member"] != member:
        at -= 1
    if at < 0:
        at, length = length, length + 1
    elif line[at]["second"] >= sighting["second"]:
        return length
    while at + 1 < length and line[at + 1]["second"] < sighting["second"]:
        line[at], at = line[at + 1], at + 1
    while at > 0 and line[at - 1]["second"] > sighting["second"]:
        line[at], at = line[at - 1], at - 1
    line[at] = sighting
    return length
