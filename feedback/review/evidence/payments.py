"""Looking up payments in the ledger, by id, card or other entity, and their labels."""

from collections import defaultdict
from functools import lru_cache
from itertools import starmap
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....arrays import Ints
from ....clock import DAY, now
from ....models.bundle import Contract
from ....models.data.normalisation import fold
from ....models.data.profiles import CARD
from ....models.policy.actions import Then
from ....stream.batches import NAMES, TIME
from ....stream.codecs.messages import Route
from ....stream.codecs.scored import input_columns
from ....stream.sent import folded_category
from ...ledger.entities import as_compared
from ...ledger.ledger import Ledger
from ...ledger.storage.parts import numbers

RECENT, NEAREST, USUAL = 30 * DAY, 12, 6
"""Around a payment, its card's nearest ones are shown, and the last of each of so many days before those."""


class Payment(msgspec.Struct, frozen=True):
    """A row of the ledger. Backfill has no decision."""

    entry: int
    transaction_id: str
    timestamp: int
    amount: float
    currency: str | None
    original_amount: float | None
    original_currency: str | None
    card_id: str | None
    merchant_id: str | None
    route: Route | None
    action: Then | None
    reason: str | None
    decided_at: int | None
    fraud_probability: float | None
    entropy: float | None
    mutual_information: float | None
    passes: int | None
    model_version: str | None
    policy_version: str | None
    resembles: list[str] | None
    degraded: list[str] | None
    rule: str | None
    rule_hits: list[str] | None
    reason_codes: list[str] | None
    policy_action: Then | None


class Statement(msgspec.Struct, frozen=True):
    """A label, as it came."""

    transaction_id: str
    is_fraud: bool | None
    source: str
    fraud_type: str | None
    timestamp: int


class Labels(NamedTuple):
    """A payment's labels in time order, and the one that counts."""

    all: list[Statement]
    standing: Statement | None


class Entity(NamedTuple):
    """One card, merchant, device or the like."""

    field: str
    value: str

    @classmethod
    def of(cls, field: str, value: str) -> Self:
        """From a name and a value as they were sent or typed."""
        return cls(fold(field), as_compared(fold(field), value))

    @classmethod
    def card(cls, card_id: str) -> Self:
        return cls.of(CARD[0], card_id)

    @property
    def is_card(self) -> bool:
        return (self.field,) == CARD


_PAYMENT = pa.schema(
    dict.fromkeys(Payment.__struct_fields__[1:], pa.string())
    | dict.fromkeys(["timestamp", "decided_at"], TIME)
    | dict.fromkeys(
        ["amount", "original_amount", "fraud_probability", "entropy", "mutual_information"], pa.float64()
    )
    | dict.fromkeys(["resembles", "degraded", "rule_hits", "reason_codes"], NAMES)
    | {"passes": pa.int64()}
)


class Archive:
    """Indexed lookups in the ledger, by transaction id and by entity."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._recent_inputs = lru_cache(64)(self._inputs)

    def payments(self, ids: list[str]) -> dict[str, Payment]:
        """The payments with these ids, each as it was first scored."""
        found = _as_payments(self._ledger.find(ids, _PAYMENT))
        return {payment.transaction_id: payment for payment in reversed(found)}

    def scoring(self, transaction_id: str, decided_at: int) -> Payment | None:
        """A transaction's row. If it was sent twice and has two, the one decided at `decided_at`."""
        found = _as_payments(self._ledger.find([transaction_id], _PAYMENT))
        return min(found, key=lambda payment: payment.decided_at != decided_at, default=None)

    def at_entries(self, entries: Ints) -> list[Payment]:
        return _as_payments(self._ledger.rows(entries, _PAYMENT))

    def at_entry(self, entry: int) -> Payment | None:
        return next(iter(self.at_entries(np.array([entry]))), None)

    def _inputs(self, entry: int, contract: Contract) -> pa.Table:
        return self._ledger.rows(np.array([entry]), input_columns(contract))

    def inputs(self, payment: Payment, contract: Contract) -> pa.Table:
        return self._recent_inputs(payment.entry, contract)

    def around(self, card_id: str, time: int) -> tuple[list[Payment], int]:
        """Some of the card's payments near this time, the latest first, and how many are as near."""
        time = min(time, now())
        table = self._ledger.find([card_id], _PAYMENT, by="card_id", since=time - RECENT, until=time + RECENT)
        times = numbers((table := table.sort_by([("timestamp", "descending")]))["timestamp"])
        nearest = abs(times - time).argsort(stable=True)[:NEAREST]
        # A burst must not hide how the card is usually used.
        earlier = np.flatnonzero(times // DAY < times[nearest].min(initial=time) // DAY)
        usual = earlier[np.unique(-(times[earlier] // DAY), return_index=True)[1][:USUAL]]
        return _as_payments(table.take(np.union1d(nearest, usual))), len(table)

    def entries_of(self, entity: Entity) -> Ints:
        """Its payments in their order of arrival. Rarely, one is another's: `entities` tells."""
        if entity.is_card:
            entries = self._ledger.payment_index.find(entity.field, pa.array([entity.value]))
            return entries[
                entries >= min((part.entry.low for part in self._ledger.scored.parts()), default=0)
            ]
        return self._ledger.entity_index.entries_of(*entity)

    def entities(self, entries: Ints) -> dict[int, list[Entity]]:
        return {
            entry: list(starmap(Entity, named.items()))
            for entry, named in self._ledger.entities(entries).items()
        }

    def entities_with(self, value: str) -> dict[Entity, int]:
        """Those that have this value, each with the entry of its last payment."""
        last = [self.entries_of(Entity.card(value))[-1:]]
        last += map(self._ledger.entity_index.latest_with, {value.strip(), folded_category(value)})
        return {
            entity: entry
            for entry, named in sorted(self.entities(np.concatenate(last)).items())
            for entity in named
            if entity == Entity.of(entity.field, value)
        }

    def labels(self, ids: list[str]) -> dict[str, Labels]:
        """By id, for those that have any label, apart from what a history merely presumed."""
        table = self._ledger.find_labels(ids).filter(~pc.field("presumed")).sort_by("timestamp")
        said = defaultdict[str, list[Statement]](list)
        for label in msgspec.convert(_plain(table), list[Statement]):
            said[label.transaction_id.strip()].append(label)
        sources = {name: labels[-1].source for name, labels in said.items()}
        if disputed := [name for name, labels in said.items() if len({one.source for one in labels}) > 1]:
            standing = self._ledger.standing_of(disputed, 0)
            sources |= zip(standing.transaction_id, standing.source, strict=True)

        def of(name: str) -> Labels:
            last = next((one for one in reversed(said[name]) if one.source == sources[name]), None)
            return Labels(said[name], last if last and last.is_fraud is not None else None)

        return {name: of(name.strip()) for name in ids if name.strip() in said}

    def has_expired(self, time: int) -> bool:
        """Whether a payment of this time is from before all that the ledger still has."""
        return time < self._ledger.scored.oldest <= self._ledger.now


def _as_payments(table: pa.Table) -> list[Payment]:
    return msgspec.convert(_plain(table), list[Payment])


def _plain(table: pa.Table) -> list[dict[str, Any]]:
    schema = pa.schema(one.with_type(pa.int64()) if one.type == TIME else one for one in table.schema)
    rows: list[dict[str, Any]] = table.cast(schema).to_pylist()
    return rows
