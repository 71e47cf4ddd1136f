"""Counters and the list of fraud cards for rows that were scored without them, as the scorer would have.

Following every payment through the profiles would take minutes. But a counter reads only the payments of one
key within its window. So time is cut into spans of that length, a row's key and span are hashed to a cell of
a table of fixed size, and only the rows in the cells that matter are followed.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools, Floats, Ints
from ...clock import SECOND
from ...models.bundle import PAYMENT_FEATURES, Contract
from ...models.data.features import Schema
from ...models.data.profiles import CARD, Counter, Entity, Source
from ...models.data.roles import Roles
from ...stream.profiles.derivation import derive
from ...stream.profiles.engine import apply, profiles_of
from ...stream.profiles.entities import keys_of
from ...stream.profiles.outcome_tables import count_reports
from ...stream.profiles.packing import Keys, by_owner_and_time
from ...stream.profiles.profile import State
from ...stream.profiles.traffic import bucket_of
from ...stream.rules.fields import Field
from ..ledger.rederivation import BATCH
from ..ledger.scan import Chunk
from ..ledger.shared_sums import SharedSums
from . import recorded
from .tally import Evidence

MOST_BITS = 24
"""Of a cell's number."""

_MIX = np.uint64(0xD6E8FEB86659FD93), np.uint64(0x9E3779B97F4A7C15)


class Recount:
    """One counter, derived in two scans: the first says which rows `need` it, the second is `followed`."""

    def __init__(self, counter: Counter, evidence: Evidence) -> None:
        self.counter, self._evidence = counter, evidence
        self._of_labels = counter.source is Source.OUTCOMES
        self.reach = 0 if self._of_labels else (counter.seconds + bucket_of(counter.seconds) + 1) * SECOND
        """How far before a payment those that it counts may lie."""
        self._bits = min(evidence.snapshot.rows.bit_length() + 4, MOST_BITS)
        self._needed, self._counts = np.zeros(2**self._bits, bool), np.zeros(0, np.uint32)
        self._state = State()
        self.is_needed = False

    @property
    def has_bound(self) -> bool:
        return self.counter.measure in ("count", "uniques")

    def bound(self, chunk: Chunk) -> Floats:
        """For each row, a number that the counter cannot exceed. Give it every chunk, in their order."""
        if not len(self._counts):
            self._counts = np.zeros(len(self._needed), np.uint32)
        own, before, has_key = self._cells(chunk)
        np.add.at(self._counts, own[has_key], np.uint32(1))
        return np.where(has_key, self._counts[own] + self._counts[before] - 1.0, np.nan)

    def need(self, chunk: Chunk, rows: Ints) -> None:
        if len(rows):
            self.is_needed = True
            own, before, _ = self._cells(chunk)
            self._needed[own[rows]] = self._needed[before[rows]] = True

    def followed(self, chunk: Chunk) -> Floats:
        """The counter in all rows, which is right in those that need it. Give it every chunk again."""
        values = np.full(len(chunk), np.nan, np.float32)
        if not self.is_needed:
            return values
        own, _, has_key = self._cells(chunk)
        if not len(rows := np.flatnonzero(self._needed[own] & has_key)):
            return values
        # The ledger reads the partitions of `scored` in turns, so its order is only roughly the scorers'.
        sent_at = recorded.decided_at(chunk, rows)
        order = (sent_at * ~recorded.are_backfill(chunk)[rows]).argsort(kind="stable")
        rows, sent_at, contract = rows[order], sent_at[order], self._contract(chunk)
        fields = recorded.key_fields((*self.counter.entity, *self.counter.of))
        for start in range(0, len(rows), BATCH):
            some = slice(start, start + BATCH)
            batch = recorded.transactions(
                chunk, rows[some], fields + [Field("currency")] * bool(contract.currency)
            )
            derived = derive(batch, sent_at[some], self._state, contract)
            apply(derived.updates, self._state)
            values[rows[some]] = derived.counters[self.counter.name]
        return values

    def _contract(self, chunk: Chunk) -> Contract:
        contract = Contract(
            roles=Roles(), schema=Schema(), derived=PAYMENT_FEATURES, currency=None, label_delay=0
        ).counting([self.counter])
        if self.counter.is_shared:
            sums = SharedSums(self._evidence.ledger, self.counter.entity)
            contract = replace(contract, label_delay=sums.label_delay())
            (shared,) = profiles_of(contract).shared
            self._state[shared.table] = sums.table(shared.days_read(chunk.times.min(), chunk.times.max()))
        elif self._of_labels and not self._state:
            keys, known_at = frauds_by(self.counter.entity, self._evidence)
            self._state[profiles_of(contract).outcomes[0].tables[-1]] = count_reports(
                known_at, keys, merged=False
            )
        return (
            replace(contract, currency=usual_currency(chunk))
            if self.counter.measure == "total_amount"
            else contract
        )

    def _cells(self, chunk: Chunk) -> tuple[Ints, Ints, Bools]:
        """Each row's cell, that of its key's span before, and whether it has a key."""
        if self not in chunk.cache:
            hashes, has_key = recorded.key_hashes(chunk, self.counter.entity)
            mixed = hashes + (chunk.times // (self.reach or SECOND)).view(np.uint64) * _MIX[0]
            own, before = (
                (one * _MIX[1] >> np.uint64(64 - self._bits)).view(np.int64)
                for one in (mixed, mixed - _MIX[0])
            )
            chunk.cache[self] = own, before, has_key
        cells: tuple[Ints, Ints, Bools] = chunk.cache[self]
        return cells


class FraudCards:
    """The list `fraud-cards` as it was at any time: a card is on it from its label on, for `block` long."""

    def __init__(self, evidence: Evidence, block: int) -> None:
        (names, places), known_at = frauds_by(CARD, evidence)
        self._cards, self._block = pa.array(names, pa.string()), block // SECOND
        self._labels = np.sort(by_owner_and_time(places, known_at // SECOND + 1)[places >= 0])

    def look_up(self, values: Keys, times: Ints) -> Floats:
        """As `Members.look_up`."""
        known = pc.index_in(pa.array(values.names, pa.string()), self._cards).fill_null(len(self._cards))
        owners, seconds = np.append(known, len(self._cards)).astype(np.int64)[values.places], times // SECOND
        first, last = (
            self._labels.searchsorted(by_owner_and_time(owners, bound.clip(min=0)), "right")
            for bound in (seconds - self._block, seconds)
        )
        return np.where(values.places < 0, np.nan, first < last)


def frauds_by(entity: Entity, evidence: Evidence) -> tuple[Keys, Ints]:
    """Each standing fraud's value of the entity, and the time at which it became known."""
    frauds = evidence.frauds[evidence.frauds.amount >= 0]
    entries, values = frauds.entry.to_numpy(), np.full(len(frauds), None)
    for chunk, rows, places in located(entries, frauds.time.to_numpy(), evidence):
        keys = keys_of(recorded.transactions(chunk, rows, recorded.key_fields(entity)), entity)
        values[places] = np.array([*keys.names, None], object)[keys.places]
    return Keys.of(values), frauds.known_at.to_numpy(np.int64)


def located(entries: Ints, times: Ints, evidence: Evidence) -> Iterator[tuple[Chunk, Ints, Ints]]:
    """The chunks that hold some of these entries, with their rows there and their places in `entries`."""
    for chunk in evidence.ledger.scan(evidence.snapshot, times.min(), times.max()) if len(entries) else ():
        _, rows, places = np.intersect1d(chunk.entries, entries, assume_unique=True, return_indices=True)
        if len(rows):
            yield chunk, rows, places


def usual_currency(chunk: Chunk) -> str | None:
    """It is taken for the model's, which the ledger does not state. Totals leave other amounts out."""
    counts = chunk["currency"].cast(pa.string()).drop_null().value_counts()
    return str(counts[np.argmax(counts.field("counts"))]["values"]) if len(counts) else None
