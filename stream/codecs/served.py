"""The header in which `dubio serve` sends a transaction's decision along, and adopting that in a scorer."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any
from zlib import crc32

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Meta, Raw, Struct

from ...arrays import Ints
from ...errors import ServiceError
from ...infra.records import Received
from ..batches import ACTIONS, TIME
from ..decider import Scored
from ..state.claims import HOLDER
from .messages import DECISION_HEADER, NATIVE_HEADER, Decision

FORMAT = 1

_Moment = Annotated[datetime, Meta(tz=True)]
_RECORDED = {
    "review_chance": float,
    "derived": float,
    "listed": bool,
    "policy_action": str,
    "policy_reason": str,
}
"""The types of `Served.recorded`, by the start of a column's name."""


class Answered(Decision):
    """A decision whose transaction is left as it is."""

    transaction: Raw = msgspec.field(default_factory=Raw)


class Served(Struct, kw_only=True, gc=False):
    """An answer, and what the ledger records beyond it."""

    format: int = FORMAT
    token: bytes
    """Random. Copies of one answer share it."""
    fingerprint: int
    decision: Raw
    payment: tuple[float, str | None, str | None]
    """Its amount, currency and merchant, for a scorer that cannot read the record."""
    recorded: dict[str, float | str | bool | None]
    """Columns of the scored row, by name."""
    derived: tuple[int, bytes]
    """A hash of the derived features' names, and their values as float32."""

    @property
    def decided(self) -> Answered:
        return _decision_in(self.decision)


_decision_in, _served_in = msgspec.json.Decoder(Answered).decode, msgspec.json.Decoder(Served).decode
encode = msgspec.json.Encoder().encode


def served_of(
    scored: Scored, derived: Sequence[str], decisions: Sequence[bytes], prints: Ints
) -> Iterator[Served]:
    """For each row of a batch that was decided whole."""
    made, batch, names = scored.decisions, scored.decisions.transactions, _hash_of(derived)
    columns = {"review_chance": made.review_chances} | {
        f"derived.{n}": one for n, one in scored.counters.items()
    }
    listed = {
        one.column: np.where(np.isnan(found), np.array(None), found == 1)
        for one, found in scored.listed.items()
    }
    values = {name: one.tolist() for name, one in (columns | listed).items()}
    payments = zip(batch.amounts.tolist(), batch.currencies.tolist(), batch.merchants.tolist(), strict=True)
    for row, (decision, payment, fingerprint) in enumerate(
        zip(decisions, payments, prints.tolist(), strict=True)
    ):
        recorded = {name: column[row] for name, column in values.items()}
        if made.rules[row]:
            recorded["policy_action"] = ACTIONS[made.policy_actions[row]]
            recorded["policy_reason"] = made.policy_reasons[row]
        yield Served(
            token=os.urandom(HOLDER),
            fingerprint=fingerprint,
            decision=Raw(decision),
            payment=payment,
            recorded=recorded,
            derived=(names, scored.derived[row].astype("<f4").tobytes()),
        )


def served_in(record: Received) -> Served | None:
    return served_from(record.headers.get(DECISION_HEADER, "").encode())


def served_from(header: bytes) -> Served | None:
    """None if no Dubio wrote it. Its record is then decided like any other."""
    try:
        if (written_as := msgspec.json.decode(header, type=_Versioned).format) > FORMAT:
            raise ServiceError(
                f"`dubio serve` writes format {written_as}; this scorer reads {FORMAT}. Upgrade it."
            )
        served = _served_in(header)
        return served if _is_sound(served) else None
    except (ValueError, RecursionError):
        return None


def bare(record: Received, served: Served) -> Received:
    """The record without its features, which every model can read."""
    decided, (amount, currency, merchant) = served.decided, served.payment
    fields = {"transaction_id": decided.transaction_id, "timestamp": decided.timestamp, "amount": amount}
    fields |= {"currency": currency, "card_id": decided.card_id, "merchant_id": merchant}
    return msgspec.structs.replace(
        record, value=encode(fields), headers=record.headers | {NATIVE_HEADER: "1"}
    )


def with_served_features(scored: Scored, served: Mapping[int, Served], names: Sequence[str]) -> Scored:
    """With the derived features that were used, unless a model that has others gave the answer."""
    derived, own = scored.derived.copy(), _hash_of(names)
    for row, one in served.items():
        if one.derived[0] == own and len(one.derived[1]) == 4 * len(names):
            derived[row] = np.frombuffer(one.derived[1], "<f4")
    return replace(scored, derived=derived)


def with_served_decisions(table: pa.Table, served: Mapping[int, Served]) -> pa.Table:
    """Scored rows, in which those that were `served` had no decision."""
    theirs = [_recorded(one) for one in served.values()]
    rows, names = list(served), set[str]().union(*theirs)
    columns = [
        _column([one.get(field.name) for one in theirs], field.type) if field.name in names else column
        for field, column in zip(table.schema, table.take(rows).columns, strict=True)
    ]
    adopted = pa.Table.from_arrays(columns, schema=table.schema)
    if len(adopted) == len(table):
        return adopted
    order = np.arange(len(table))
    order[rows] = len(table) + np.arange(len(rows))
    return pa.concat_tables([table, adopted]).take(order)


class _Versioned(Struct):
    """What every format has."""

    format: int
    token: bytes
    fingerprint: int


class _Storable(Struct):
    """The fields of a decision whose columns are narrower than their types on the topics."""

    timestamp: _Moment
    decided_at: _Moment
    review_by: _Moment | None
    passes: Annotated[int, Meta(ge=0, lt=2**31)]


_storable_in = msgspec.json.Decoder(_Storable).decode


def _is_sound(served: Served) -> bool:
    """So that no header, whoever wrote it, can stop a scorer."""
    return (
        len(served.token) == HOLDER
        and -(2**63) <= served.fingerprint < 2**63
        and bool(served.decided and _storable_in(served.decision))
        and all(
            (kind := _RECORDED.get(name.partition(".")[0])) and (value is None or isinstance(value, kind))
            for name, value in served.recorded.items()
        )
    )


def _recorded(served: Served) -> dict[str, Any]:
    return served.recorded | msgspec.structs.asdict(served.decided) | {"backfill": False}


def _column(values: list[Any], kind: pa.DataType) -> pa.Array:
    return pa.array(values, pa.string()).cast(kind) if kind == TIME else pa.array(values, kind)


def _hash_of(names: Sequence[str]) -> int:
    return crc32("\n".join(names).encode())
