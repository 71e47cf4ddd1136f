"""Telling a transaction that was sent again from a new one.

A record is a repeat if one of the `size` offsets before it, in its partition, holds a valid transaction of
the same id. That depends on the topic alone, so nothing is stored: whoever takes a partition over reads
those offsets again, and comes to the same answers.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache

import numpy as np

from ...arrays import Ints
from ..codecs.arrivals import Arrivals
from ..dead_letters.letter import DeadLetter

DUPLICATE_WINDOW = 25_000
"""Offsets. Reading them again is part of the time that it takes to stand in for a dead scorer."""

_LIVE = 1
"""The bit of a fingerprint that tells a live transaction from backfill."""


@dataclass(frozen=True)
class BatchIds:
    """The transactions of one partition in one batch."""

    latest: dict[str, int]  # the last offset of each id
    offsets: Ints
    prints: Ints  # for a repeat, that of the transaction which it repeats
    repeats: list[int]  # places in those two


class DeduplicationWindow:
    """The ids among the last `size` offsets of one partition, up to `reached`."""

    def __init__(self, size: int, start: int) -> None:
        self.reached, self._size = start, size
        # Two generations, so that forgetting costs no step for each id.
        self._recent: dict[str, int] = {}
        self._older: dict[str, int] = {}
        self._recent_since = start
        self._prints = np.zeros(size + 1, np.int64)

    def sight(self, ids: list[str], offsets: Ints, prints: Ints) -> BatchIds:
        """Changes nothing, for the batch may yet be aborted."""
        latest = dict(zip(ids, offsets.tolist(), strict=True))
        suspects = (self._recent.keys() & ids) | (self._older.keys() & ids)
        if len(latest) < len(ids):
            suspects |= {name for name, times in Counter(ids).items() if times > 1}
        prints, repeats = prints.copy(), []
        earlier = {name: self._find(name) for name in suspects}
        for row in [row for row, name in enumerate(ids) if name in suspects] if suspects else ():
            if found := earlier[ids[row]]:
                offset, first = found
                # Backfill got no decision, and so cannot stand for one.
                if offsets[row] - offset <= self._size and first & _LIVE >= prints[row] & _LIVE:
                    prints[row] = first
                    repeats.append(row)
            earlier[ids[row]] = offsets[row], prints[row]
        return BatchIds(latest, offsets, prints, repeats)

    def remember(self, sighting: BatchIds | None, reached: int) -> None:
        if sighting:
            self._recent.update(sighting.latest)
            self._prints[sighting.offsets % len(self._prints)] = sighting.prints
        self.reached = reached
        if reached - self._recent_since >= self._size:
            self._older, self._recent, self._recent_since = self._recent, {}, reached

    def forget(self, name: str, offset: int) -> None:
        """If that is the last place where the id was seen."""
        for generation in (self._recent, self._older):
            if generation.get(name) == offset:
                del generation[name]

    def _find(self, name: str) -> tuple[int, int] | None:
        offset = self._recent.get(name, self._older.get(name))
        return None if offset is None else (offset, self._prints[offset % len(self._prints)])


def deduplicate(
    arrivals: Arrivals, windows: dict[int, DeduplicationWindow]
) -> tuple[Arrivals, dict[int, BatchIds]]:
    """The arrivals with their repeats as dead letters, and what each window is to remember once committed."""
    prints, sightings = _fingerprints(arrivals), {}
    kept, letters = np.ones(len(prints), bool), []
    for partition in np.unique(arrivals.partitions).tolist():
        rows = np.flatnonzero(arrivals.partitions == partition)
        ids = arrivals.transactions.ids[rows].tolist()
        sightings[partition] = seen = windows[partition].sight(ids, arrivals.offsets[rows], prints[rows])
        for row, first in zip(rows[seen.repeats], seen.prints[seen.repeats], strict=True):
            kept[row] = False
            letters.append(_letter(arrivals, row, differs=(prints[row] ^ first) & ~_LIVE != 0))
    return arrivals.only(kept, letters) if letters else arrivals, sightings


def _letter(arrivals: Arrivals, row: int, *, differs: bool) -> DeadLetter:
    record, is_backfill = arrivals.records[row], not arrivals.live[row]
    if differs:
        detail = "This id was sent before, for a transaction that differs. That one stands."
        return DeadLetter(record, "conflicting-duplicate", detail, is_backfill)
    return DeadLetter(record, "duplicate", "This transaction was sent before.", is_backfill)


def _fingerprints(arrivals: Arrivals) -> Ints:
    """Of all that was decoded, so the order of fields and the spelling of a time make no difference."""
    batch = arrivals.transactions
    texts = np.column_stack([batch.currencies, batch.cards, batch.merchants, batch.features.categorical])
    parts = (
        np.column_stack([batch.times, batch.amounts.view(np.int64)]),
        np.fromiter(map(hash, texts.ravel().tolist()), np.int64, texts.size).reshape(texts.shape),
        batch.features.numeric.view(np.int32),
    )
    prints = np.zeros(len(batch), np.int64)
    for seed, part in enumerate(parts):
        prints += np.einsum("rc,c->r", part, _weights(seed, part.shape[1]))
    prints ^= prints >> 32  # a difference in an amount's sign alone must outlast the shift
    return prints << 1 | arrivals.live


@cache
def _weights(seed: int, columns: int) -> Ints:
    return np.random.default_rng(seed).integers(2**63, size=columns) | 1
