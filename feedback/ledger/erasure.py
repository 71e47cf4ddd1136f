"""Removing all payments with one value from the ledger, and keeping them out when Kafka is read again."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools
from ...clock import LATEST
from ...models.data.profiles import CARD
from ...stream.batches import TIME
from ...stream.erasures import Erasures
from .derived.index import trimmed
from .entities import values_of
from .ledger import Ledger
from .sent_features import payment_keys
from .storage.memory import Rows
from .storage.parts import numbers
from .table import ALL, ENTRY, Table

_DATED = pa.schema({"transaction_id": pa.string(), "timestamp": TIME})
_PAYMENT = pa.schema([*_DATED, ("card_id", pa.string()), ENTRY])


class Traces(NamedTuple):
    """The rows of each table that belong to some payments."""

    payments: pa.Table
    labels: pa.Table
    supplements: pa.Table
    ids: list[str]
    """Of those payments, but for an id that another payment has too."""
    copies: pa.Table
    """In the sample, also of payments that retention has just taken from the ledger."""

    @classmethod
    def of(cls, ledger: Ledger, column: str, value: str) -> "Traces":
        """A card is found by the index. For any other value, one column of the whole ledger is read."""
        if (column,) == CARD:
            tables = [ledger.find([value], _PAYMENT, by=column)]
        else:
            tables = [_PAYMENT.empty_table(), *_having(ledger.scored, column, value)]
        for added in _having(ledger.supplements, column, value):
            alike = ledger.find(added["transaction_id"], _PAYMENT)
            tables.append(alike.filter(pc.is_in(payment_keys(alike), payment_keys(added).combine_chunks())))
        payments = pa.concat_tables(tables)
        payments = payments.take(np.unique(payments[ENTRY.name], return_index=True)[1])

        own, keys = trimmed(payments["transaction_id"]).unique(), payment_keys(payments).combine_chunks()
        alike = ledger.find(own, _DATED)
        others = alike.filter(~np.isin(alike[ENTRY.name], payments[ENTRY.name]))["transaction_id"]
        own = own.filter(pc.invert(pc.is_in(own, trimmed(others))))
        times = numbers(payments["timestamp"])
        added = ledger.supplements.read(_PAYMENT, times.min(initial=2**62), times.max(initial=0))
        added = added.filter(pc.is_in(payment_keys(added), keys))
        added = pa.concat_tables([added, *_having(ledger.supplements, column, value)])
        copies = _having(ledger.sample.table, column, value, until=ledger.scored.oldest)
        return cls(
            payments, ledger.find_labels(own), added, own.to_pylist(), pa.concat_tables([payments, *copies])
        )

    def counts(self) -> Counter[str]:
        tables = {"payments": self.payments, "labels": self.labels, "supplements": self.supplements}
        return Counter({name: len(rows[ENTRY.name].unique()) for name, rows in tables.items()})

    def remove(self, ledger: Ledger) -> None:
        """The payments go late, for the rest is found by them if this is interrupted. Vacuum afterwards."""
        for table, rows in (
            (ledger.sample.table, self.copies),
            (ledger.accusations, self.payments),
            (ledger.entity_index.table, self.copies),
            (ledger.labels, self.labels),
            (ledger.supplements, self.supplements),
            (ledger.scored, self.payments),
        ):
            table.delete(numbers(rows[ENTRY.name]), table.parts())
        ledger.label_index.forget(self.labels)
        ledger.payment_index.forget(self.payments)


def without_erased(rows: pa.Table, erasures: Erasures) -> pa.Table:
    """Of `scored` rows or supplements that are about to be written."""
    times = numbers(rows["timestamp"])
    if not len(early := np.flatnonzero(times <= erasures.latest)):
        return rows
    erased, file = np.zeros(len(rows), bool), Rows(rows, "timestamp")
    for column in erasures.columns:
        erased[early] |= erasures.cover_values(column, values_of(file, early, [column])[column], times[early])
    if "card_id" not in rows.column_names:
        erased |= erasures.cover_payments(rows["transaction_id"].to_pylist(), times)
    return rows.filter(~erased) if erased.any() else rows


def without_erased_labels(labels: pa.Table, erasures: Erasures) -> pa.Table:
    erased = erasures.cover_payments(labels["transaction_id"].to_pylist(), numbers(labels["arrived_at"]))
    return labels.filter(~erased)


def _having(table: Table, column: str, value: str, until: int = LATEST) -> Iterator[pa.Table]:
    for part in table.parts(until=until):
        found = table.within(part, ALL)
        names, places = values_of(found.file, found.rows, [column])[column]
        if value in names:
            has_it: Bools = places == names.index(value)
            yield found._replace(rows=found.rows[has_it]).read(_PAYMENT)
