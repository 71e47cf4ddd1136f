"""Deduplication of transactions by id, within a sliding window of each partition's offsets.

A record is a duplicate if one of the `size` offsets before it, in its partition, holds a valid transaction of
the same id. That depends on the topic alone, so nothing is stored: whoever takes a partition over reads
those offsets again, and comes to the same answers.

Backfill that repeats a payment with more features is a supplement: the ledger gets it, and no profile does.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

from ...arrays import Ints, Texts
from ..codecs.arrivals import Arrivals
from ..codecs.messages import SUPPLEMENT_HEADER
from ..dead_letters.letter import DeadLetter

DUPLICATE_WINDOW = 25_000
"""The window's size in offsets. Reading them again is part of the time that a failover takes."""

_LIVE = 1
"""The bit of a fingerprint that tells a live transaction from backfill."""
_FEATURES = 2**32 - 1 - _LIVE
"""The bits that stand for the features. The higher ones stand for the payment's other fields."""


@dataclass(frozen=True)
class BatchIds:
    """The ids and content fingerprints of one partition's transactions in one batch."""

    latest: dict[str, int]  # the last offset of each id
    offsets: Ints
    fingerprints: Ints  # for a duplicate, that of the original
    duplicates: list[int]  # indices into those two


class DeduplicationWindow:
    """The ids among the last `size` offsets of one partition, up to `reached`."""

    def __init__(self, size: int, start: int) -> None:
        self.reached, self._size = start, size
        # Two generations, so that forgetting costs no step for each id.
        self._recent: dict[str, int] = {}
        self._older: dict[str, int] = {}
        self._recent_since = start
        self._fingerprints = np.zeros(size + 1, np.int64)

    def find_duplicates(self, ids: list[str], offsets: Ints, fingerprints: Ints) -> BatchIds:
        """Check a batch against the window. It changes nothing, for the batch may yet be aborted."""
        latest = dict(zip(ids, offsets.tolist(), strict=True))
        suspects = (self._recent.keys() & ids) | (self._older.keys() & ids)
        if len(latest) < len(ids):
            suspects |= {name for name, times in Counter(ids).items() if times > 1}
        fingerprints, duplicates = fingerprints.copy(), []
        earlier = {name: self._find(name) for name in suspects}
        for row in [row for row, name in enumerate(ids) if name in suspects] if suspects else ():
            if found := earlier[ids[row]]:
                offset, first = found
                # Backfill got no decision, and so cannot stand for one.
                if offsets[row] - offset <= self._size and first & _LIVE >= fingerprints[row] & _LIVE:
                    fingerprints[row] = first
                    duplicates.append(row)
            earlier[ids[row]] = offsets[row], fingerprints[row]
        return BatchIds(latest, offsets, fingerprints, duplicates)

    def remember(self, batch_ids: BatchIds | None, reached: int) -> None:
        if batch_ids:
            self._recent.update(batch_ids.latest)
            self._fingerprints[batch_ids.offsets % len(self._fingerprints)] = batch_ids.fingerprints
        self.reached = reached
        if reached - self._recent_since >= self._size:
            self._older, self._recent, self._recent_since = self._recent, {}, reached

    def forget(self, offsets: Collection[int]) -> None:
        """Drop the ids that were last seen at these offsets."""
        for generation in (self._recent, self._older):
            for name in [name for name, offset in generation.items() if offset in offsets]:
                del generation[name]

    def _find(self, name: str) -> tuple[int, int] | None:
        offset = self._recent.get(name, self._older.get(name))
        return None if offset is None else (offset, self._fingerprints[offset % len(self._fingerprints)])


def deduplicate(
    arrivals: Arrivals, windows: dict[int, DeduplicationWindow]
) -> tuple[Arrivals, dict[int, BatchIds]]:
    """The arrivals without duplicates and supplements, and what each window is to remember once committed."""
    fingerprints, batch_ids, letters = _fingerprints(arrivals), {}, []
    supplements = np.zeros(len(fingerprints), bool)
    for row in np.flatnonzero(~arrivals.live).tolist():
        supplements[row] = arrivals.records[row].is_marked(SUPPLEMENT_HEADER)
    new, unread = ~supplements, arrivals.transactions.kept
    for partition in np.unique(arrivals.partitions[new]).tolist():
        rows = np.flatnonzero((arrivals.partitions == partition) & new)
        ids = arrivals.transactions.ids[rows].tolist()
        batch_ids[partition] = seen = windows[partition].find_duplicates(
            ids, arrivals.offsets[rows], fingerprints[rows]
        )
        for row, first in zip(rows[seen.duplicates], seen.fingerprints[seen.duplicates], strict=True):
            new[row], changes = False, int(fingerprints[row] ^ first) & ~_LIVE
            may_add = changes or (unread is not None and unread[row])
            if may_add and not arrivals.live[row] and not changes & ~_FEATURES:
                supplements[row] = True
            else:
                letters.append(_letter(arrivals, row, differs=changes != 0))
    if new.all():
        return arrivals, batch_ids
    return replace(arrivals.only(new, letters), supplements=arrivals.transactions[supplements]), batch_ids


def _letter(arrivals: Arrivals, row: int, *, differs: bool) -> DeadLetter:
    record = arrivals.records[row]
    if differs:
        detail = "This id was sent before, for a transaction that differs. That one stands."
        return DeadLetter(record, "conflicting-duplicate", detail)
    return DeadLetter(record, "duplicate", "This transaction was sent before.")


def _fingerprints(arrivals: Arrivals) -> Ints:
    """A hash of each row's decoded values: the order of fields and the spelling of a time do not matter."""
    batch = arrivals.transactions
    numbers, texts = (
        [batch.times, batch.amounts.view(np.int64)],
        [batch.currencies, batch.cards, batch.merchants],
    )
    payments = _hashes(np.array(numbers).T, np.array(texts).T)
    features = _hashes(batch.features.numeric.view(np.int32), batch.features.categorical)
    fingerprints: Ints = payments << 32 | features << 1 & _FEATURES | arrivals.live
    return fingerprints


def _hashes(numbers: NDArray[np.integer], texts: Texts) -> Ints:
    """One for each row, whose lower half alone depends on every bit."""
    codes = np.fromiter(map(hash, texts.ravel().tolist()), np.int64, texts.size).reshape(texts.shape)
    hashes: Ints = numbers.dot(_weights(0, numbers.shape[1])) + codes.dot(_weights(1, texts.shape[1]))
    return hashes ^ hashes >> 32


@cache
def _weights(seed: int, columns: int) -> Ints:
    return np.random.default_rng(seed).integers(2**63, size=columns) | 1
