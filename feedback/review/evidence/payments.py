"""Looking up a payment, its labels and its card's other payments in the ledger."""

from functools import lru_cache
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ....arrays import Ints
from ....clock import DAY, now
from ....models.bundle import Contract
from ....models.policy.actions import Then
from ....stream.batches import NAMES, TIME
from ....stream.codecs.messages import Route
from ....stream.codecs.scored import input_columns
from ...ledger.ledger import Ledger

RECENT, MOST_RECENT = 30 * DAY, 12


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
    """Indexed lookups in the ledger, by transaction id and by card."""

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

    def around(self, card_id: str, time: int) -> list[Payment]:
        """The card's payments that are nearest to this time, the latest first."""
        time = min(time, now())
        table = self._ledger.find([card_id], _PAYMENT, by="card_id", since=time - RECENT, until=time + RECENT)
        distances = abs(table["timestamp"].cast(pa.int64()).to_numpy() - time)
        nearest = distances.argsort(stable=True)[:MOST_RECENT]
        return sorted(_as_payments(table.take(nearest)), key=lambda one: -one.timestamp)

    def labels(self, ids: list[str]) -> list[Statement]:
        """These payments' labels in time order, without those that a history merely presumed."""
        table = self._ledger.find_labels(ids).filter(~pc.field("presumed")).sort_by("timestamp")
        return msgspec.convert(_plain(table), list[Statement])


def _as_payments(table: pa.Table) -> list[Payment]:
    return msgspec.convert(_plain(table), list[Payment])


def _plain(table: pa.Table) -> list[dict[str, Any]]:
    schema = pa.schema(one.with_type(pa.int64()) if one.type == TIME else one for one in table.schema)
    rows: list[dict[str, Any]] = table.cast(schema).to_pylist()
    return rows
