"""A batch of records, decoded: the transactions, where each came from, and the rest as dead letters."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Ints, without
from ...infra.records import Received
from ..batches import Transactions
from ..dead_letters.letter import DeadLetter
from ..redaction.records import Redaction
from .served import Served


@dataclass(frozen=True)
class Arrivals:
    """A decoded batch: its valid transactions with their Kafka metadata, and the dead letters."""

    transactions: Transactions
    records: list[Received]  # one for each transaction
    sent_at: Ints
    live: Bools  # false for backfill
    keys: NDArray[np.object_]
    partitions: Ints
    offsets: Ints
    dead_letters: list[DeadLetter]
    redaction: Redaction  # for whatever is passed on of the records and their keys
    supplements: Transactions | None = None  # backfill that only adds features to payments sent before
    served: dict[int, Served] = field(default_factory=dict)  # by row, the answers that were given already

    @property
    def undecided(self) -> Bools:
        return without(self.live, self.served)

    @cached_property
    def proper_keys(self) -> NDArray[np.object_]:
        batch = self.transactions
        names = np.where(batch.cards.astype(bool), batch.cards, batch.ids)
        return np.fromiter(map(str.encode, names.tolist()), object, len(names))

    @cached_property
    def miskeyed(self) -> Bools:
        return np.asarray(self.keys != self.proper_keys)

    def decision_keys(self) -> NDArray[np.object_]:
        """The Kafka key of each decision: its record's own, or else the one that it should have had."""
        keys = self.proper_keys.copy()
        for row in (self.miskeyed & self.keys.astype(bool)).nonzero()[0].tolist():
            keys[row] = self.redaction.key(self.keys[row], self.transactions.ids[row])
        return keys

    def only(self, rows: Bools, others: list[DeadLetter]) -> "Arrivals":
        """Just these rows. `others` are the dead letters of the rows that are left out."""
        places = rows.cumsum() - 1
        return Arrivals(
            transactions=self.transactions[rows],
            records=list(compress(self.records, rows.tolist())),
            sent_at=self.sent_at[rows],
            live=self.live[rows],
            keys=self.keys[rows],
            partitions=self.partitions[rows],
            offsets=self.offsets[rows],
            dead_letters=self.dead_letters + others,
            redaction=self.redaction,
            served={int(places[row]): one for row, one in self.served.items() if rows[row]},
        )
