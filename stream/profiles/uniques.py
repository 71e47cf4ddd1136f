"""Distinct values of another column, such as the cards that one device has tried.

A value's state is a log of sightings, to which scorers append. Only the latest of each member matters.
"""

from collections.abc import Sequence
from zlib import crc32

import numpy as np

from ...arrays import Floats, Ints
from ...clock import SECOND
from ...models.data.profiles import Statistic
from .entities import keys_of
from .packing import Cells, Changes, changes, places_from_the_end, starts_of_runs, unpack
from .profile import Payments, State, TrafficProfile, table_name
from .ranges import STORED, Events, by_owner_and_time, earlier, rows_by_owner

SIGHTING = np.dtype([("second", "<u4"), ("member", "<u4")])
MOST_MEMBERS = 256
"""A value remembers its latest so many, and so a count stops here."""


class Uniques(TrafficProfile):
    """For one entity, the number of distinct values of one column."""

    def __init__(self, statistics: Sequence[Statistic]) -> None:
        super().__init__(statistics)
        self._of = statistics[0].of
        self.name = table_name("uniques", self.entity, self._of, self.memory)

    def follow(self, payments: Payments, state: State) -> tuple[list[Floats], Changes]:
        batch = payments.batch
        (keys, places), members = keys_of(batch, self.entity), keys_of(batch, self._of)
        stored = unpack(state.get(self.name, {}), keys, SIGHTING)
        rows, asking = rows_by_owner(places, batch.times // SECOND)
        counted = (payments.counted & (members.places >= 0))[rows]
        sightings = np.empty(counted.sum(), SIGHTING)
        sightings["second"] = asking.seconds[counted]
        hashes = np.fromiter(map(crc32, map(str.encode, members.names)), np.uint32, len(members.names))
        sightings["member"] = hashes[members.places[rows[counted]]]
        arriving = Cells(asking.owners[counted], sightings)

        turns = np.concatenate([np.full(len(stored.owners), STORED), asking.turns[counted]])
        events, signs = _moves(stored.followed_by(arriving), turns)
        since = asking.seconds + 1 - np.array([[one.seconds] for one in self.statistics])
        counts = np.zeros(since.shape, np.int64)
        for part in earlier(events, asking, since):
            counts[:, part.rows] += part.sums(signs)
        features = np.full((len(since), len(batch)), np.nan)
        features[:, rows] = counts.clip(max=MOST_MEMBERS)

        now = np.zeros(len(keys), np.int64)
        now[asking.owners] = asking.seconds
        matters = (events.turns == STORED) & (events.seconds > now[events.owners] - self.memory)
        needed = np.bincount(events.owners, signs * matters, len(keys)).clip(max=MOST_MEMBERS)
        due = stored.take(
            (np.bincount(stored.owners, minlength=len(keys)) > 1.25 * needed + 8)[stored.owners]
        )
        return list(features), changes(keys, due, self._latest(due), self._latest(arriving))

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


def _moves(cells: Cells, turns: Ints) -> tuple[Events, Ints]:
    """A member counts at its latest time. So a later sighting adds 1 there, and takes 1 from the last."""
    members = by_owner_and_time(cells.owners, cells.records["member"].astype(np.int64))
    order = members.argsort(kind="stable")
    is_first, seconds = starts_of_runs(members[order]), cells.records["second"][order].astype(np.int64)
    offsets = by_owner_and_time(is_first.cumsum(), np.zeros_like(seconds))
    before = np.where(is_first, -1, np.roll(np.maximum.accumulate(offsets + seconds) - offsets, 1))
    added = seconds > before
    taken = added & ~is_first
    moved = np.concatenate([order[added], order[taken]])
    events = Events(cells.owners[moved], turns[moved], np.concatenate([seconds[added], before[taken]]))
    return events, np.repeat([1, -1], [added.sum(), taken.sum()])
