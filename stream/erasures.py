"""Erasures: what has been removed for good, and so must be left out wherever Kafka is read again.

Each stays on the compacted topic `models`, and so outlives any ledger, Redis or database. It holds only
hashes. Payments that are dated after it are new data, and count as usual.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from ..arrays import Bools, Ints
from .batches import Transactions
from .profiles.entities import keys_of
from .profiles.packing import Keys

MOST_IDS = 20_000
"""Of each kind in one `Erasure`, which has to fit in a Kafka record. More are split among several."""


@dataclass(frozen=True)
class Erasure:
    """One value of one column, in the payments up to a time."""

    column: str
    """`card_id`, `merchant_id` or a feature's folded name."""
    digest: str
    until: int
    payments: tuple[str, ...] = ()
    """The digests of the ids whose labels or supplements were removed, for those do not name the value."""
    cases: tuple[str, ...] = ()
    """Likewise, of the settled cases."""


def digest_of(column: str, value: str) -> str:
    return sha256(f"{column}={value}".encode(errors="replace")).hexdigest()[:32]


def digest_of_id(transaction_id: str) -> str:
    return digest_of("transaction_id", transaction_id.strip())[:16]


class Erasures:
    """All of a deployment's. Live traffic is later than any, and is never hashed."""

    def __init__(self, erasures: Iterable[Erasure] = ()) -> None:
        erasures = list(erasures)
        self.columns = {one.column for one in erasures}
        self.latest = max((one.until for one in erasures), default=-1)
        self._values = {one.digest: one.until for one in erasures}
        self._payments = {digest: one.until for one in erasures for digest in one.payments}
        self._cases = {digest: one.until for one in erasures for digest in one.cases}

    def cover_values(self, column: str, values: Keys, times: Ints) -> Bools:
        untils = [self._values.get(digest_of(column, value), -1) for value in values.names]
        covered: Bools = times <= np.array([*untils, -1])[values.places]
        return covered

    def cover(self, batch: Transactions) -> Bools:
        covered = np.zeros(len(batch), bool)
        for column in self.columns if (batch.times <= self.latest).any() else ():
            covered |= self.cover_values(column, keys_of(batch, (column,)), batch.times)
        return covered

    def cover_payments(self, ids: Sequence[str], times: Ints) -> Bools:
        covered = np.zeros(len(ids), bool)
        for row in np.flatnonzero(times <= self.latest).tolist() if self._payments else ():
            covered[row] = times[row] <= self._payments.get(digest_of_id(ids[row]), -1)
        return covered

    def cover_case(self, transaction_id: str, opened_at: int) -> bool:
        return opened_at <= self.latest and opened_at <= self._cases.get(digest_of_id(transaction_id), -1)
