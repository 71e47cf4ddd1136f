"""Finding the events in each row's time windows, among those that arrived before it.

Within a batch, arrival and time may disagree, and one value may have thousands of rows. So as in a Fenwick
tree, a value's rows are cut into blocks of 1, 2, 4 and so on, in the order of arrival. All that came before a
row is then one block of each size at most, and each block is sorted by time and searched.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arrays import Ints

STORED = -1
"""The turn of an event from before the batch."""
_TIME_BITS = 38
"""Enough for any date, in seconds."""


class Events(NamedTuple):
    """Whose they are, their turn among that owner's rows of the batch, and their time in seconds."""

    owners: Ints
    turns: Ints
    seconds: Ints


class Ranges(NamedTuple):
    """Part of the answer: for these `rows`, each window holds the events `order[start:end]`."""

    rows: Ints
    order: Ints
    keys: Ints  # of the events in that order: their blocks and times
    starts: Ints  # (windows, rows)
    ends: Ints  # (rows,)

    def sums(self, values: Ints) -> Ints:
        """(events,) -> (windows, rows). Whole numbers stay exact, even if the running sum wraps around."""
        running = np.zeros(len(self.order) + 1, np.int64)
        np.cumsum(values.take(self.order), out=running[1:])
        sums: Ints = running.take(self.ends) - running.take(self.starts)
        return sums

    def latest(self, seconds: Ints) -> Ints:
        """(events,) -> (rows,): the greatest among the events of each row's block, up to its end."""
        running = np.maximum.accumulate(by_owner_and_time(self.keys >> _TIME_BITS, seconds.take(self.order)))
        latest: Ints = running.take(self.ends - 1) % 2**_TIME_BITS
        return latest


def by_owner_and_time(owners: Ints, seconds: Ints) -> Ints:
    """Keys that sort so."""
    keys: Ints = owners << _TIME_BITS | seconds
    return keys


def turns_of(sorted_owners: Ints) -> Ints:
    """
    >>> turns_of(np.array([0, 0, 0, 4])).tolist()
    [0, 1, 2, 0]
    """
    turns: Ints = np.arange(len(sorted_owners)) - sorted_owners.searchsorted(sorted_owners)
    return turns


def earlier(events: Events, rows: Events, since: Ints) -> Iterator[Ranges]:
    """Each row's events from `since`, which is (windows, rows), up to its own time, in disjoint parts.

    `rows` are sorted by owner and turn.
    """

    def search(sources: Ints, their_blocks: Ints, askers: Ints, blocks: Ints) -> Ranges:
        keys = by_owner_and_time(their_blocks, events.seconds[sources])
        keys = keys[order := keys.argsort(kind="stable")]
        ends = keys.searchsorted(by_owner_and_time(blocks, rows.seconds[askers]), "right")
        starts = keys.searchsorted(by_owner_and_time(blocks, since[:, askers].clip(min=0)))
        return Ranges(askers, sources[order], keys, np.minimum(starts, ends), ends)

    stored, fresh = np.flatnonzero(events.turns == STORED), np.flatnonzero(events.turns != STORED)
    if len(stored):
        yield search(stored, events.owners[stored], np.arange(len(rows.owners)), rows.owners)

    first_rows, turns = rows.owners.searchsorted(events.owners[fresh]), events.turns[fresh]
    for level in range(int(rows.turns.max(initial=0)).bit_length()):
        # Of two neighbouring blocks, the rows of the second ask the first.
        told, askers = np.flatnonzero(~turns >> level & 1), np.flatnonzero(rows.turns >> level & 1)
        if len(told):
            own = rows.turns[askers]
            pairs = first_rows[told] + (turns[told] >> level + 1)
            yield search(fresh[told], pairs, askers, askers - own + (own >> level + 1))


def rows_by_owner(places: Ints, seconds: Ints) -> tuple[Ints, Events]:
    """The batch's rows that have a value, sorted by it, and the same as `earlier` takes them."""
    rows = np.flatnonzero(places >= 0)
    rows = rows[places[rows].argsort(kind="stable")]
    return rows, Events(places[rows], turns_of(places[rows]), seconds[rows])
