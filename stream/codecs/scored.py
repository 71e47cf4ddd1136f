"""The `scored` topic: the model's inputs and outputs as Arrow streams, for the ledger and for auditors."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ...arrays import Bools, Floats
from ...errors import ServiceError
from ...models.bundle import Contract
from ...models.data.features import Features
from ..batches import ACTIONS, NAMES, TIME, Transactions
from ..dead_letters.letter import Refusal
from ..decider import Scored
from ..profiles.derivation import PROFILES, model_inputs
from ..redaction.security_codes import without_secrets

FORMAT = 1
LARGEST_CHUNK = 512 * 1024
_FULL_CHUNK = LARGEST_CHUNK * 7 // 8
"""The most bytes of data in a chunk, which leaves room for the schema."""

FEATURE = "features."
"""The start of a feature's column name."""
KEPT = "kept"
"""The column of the features that the model does not read, as a JSON object."""
SUPPLEMENT = "supplement"
"""The column that marks a row as no payment, but more features of one that was sent before."""
DATE_IN_ZONE, FILLED_WITH = b"date_in_zone", b"filled_with"
"""Metadata of `input_columns`, which say how a feature is worked out from what was sent."""
OF_THE_POLICY = pa.schema(
    {"degraded": NAMES} | dict.fromkeys(["action", "reason", "policy_action", "policy_reason"], pa.string())
)
"""The columns by which a model is judged."""


def scored_table(
    batch: Transactions,
    live: Bools,
    scored: Scored,
    derived_names: Sequence[str],
    decisions: pa.Table,
    more: Mapping[str, pa.Array] | None = None,
) -> pa.Table:
    """One row for each transaction. `decisions` are those of the `live` rows; the others get nulls.

    `more` columns come last.
    """
    columns = _payment_columns(batch, live)
    of_live = {
        n: one for n, one in zip(decisions.column_names, decisions.columns, strict=True) if n not in columns
    }
    of_live |= _audit_columns(scored)
    if not live.all():
        decision_of_row = pa.array(np.cumsum(live) - 1, mask=~live)
        of_live = {name: column.take(decision_of_row) for name, column in of_live.items()}
    columns |= of_live
    columns |= _feature_columns(batch)
    columns |= {
        f"derived.{name}": v for name, v in zip(derived_names, _columns_of(scored.derived), strict=True)
    }
    columns |= {f"derived.{name}": pa.array(v, from_pandas=True) for name, v in scored.counters.items()}
    columns |= more or {}
    arrays = list(columns.values())
    return pa.Table.from_arrays(arrays, names=list(columns), metadata={"dubio.format": str(FORMAT)})


def undecided_table(batch: Transactions, live: Bools) -> pa.Table:
    """As `scored_table` where there is no model: only what was sent."""
    return pa.table(_payment_columns(batch, live) | _feature_columns(batch))


def with_supplements(table: pa.Table, supplements: Transactions | None) -> pa.Table:
    """With a row of backfill for each, that has only its id, time and features, and is a `SUPPLEMENT`."""
    if not supplements:
        return table
    columns = {
        "transaction_id": pa.array(supplements.ids, pa.string()),
        "timestamp": pa.array(supplements.times, TIME),
    }
    columns |= dict.fromkeys(["backfill", SUPPLEMENT], pa.repeat(True, len(supplements)))
    rows = pa.table(columns | _feature_columns(supplements))
    return pa.concat_tables([table, rows], promote_options="default")


def chunks(table: pa.Table) -> Iterator[bytes]:
    """The table as Arrow IPC streams that each fit a Kafka record."""
    buffer = pa.BufferOutputStream()
    with pa.ipc.new_stream(buffer, table.schema) as stream:
        stream.write_table(table)
    if buffer.tell() < LARGEST_CHUNK or len(table) <= 1:
        yield buffer.getvalue().to_pybytes()
        return
    rows = math.ceil(len(table) / (buffer.tell() // _FULL_CHUNK + 1))
    for start in range(0, len(table), rows):
        yield from chunks(table.slice(start, rows))


def read_chunk(content: bytes | None) -> pa.Table:
    try:
        table = pa.ipc.open_stream(content or b"").read_all()
        written_as = int((table.schema.metadata or {})[b"dubio.format"])
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise Refusal("malformed", "It is no Arrow stream of a scorer's.") from None
    if written_as > FORMAT:
        raise ServiceError(
            f"A scorer writes format {written_as}; this Dubio reads up to {FORMAT}. Upgrade it."
        )
    return table


def input_columns(contract: Contract) -> pa.Schema:
    """The columns that a model of this contract reads."""
    roles = contract.roles
    notes = {name: {DATE_IN_ZONE: roles.time_zone or "UTC"} for name in roles.dates}
    notes |= {name: {FILLED_WITH: contract.currency or ""} for name in roles.filled}
    kinds = (contract.schema.numeric, pa.float32()), (contract.schema.categorical, pa.string())
    return pa.schema(
        [
            *{"transaction_id": pa.string(), "timestamp": TIME, "amount": pa.float64()}.items(),
            *((name, pa.string()) for name in ("currency", "card_id", "merchant_id")),
            *(pa.field(FEATURE + n, kind, metadata=notes.get(n)) for names, kind in kinds for n in names),
            *((f"derived.{name}", pa.float32()) for name in contract.derived),
        ]
    )


def read_inputs(table: pa.Table, contract: Contract) -> tuple[Transactions, Floats]:
    """The reverse of `scored_table`, from the `input_columns`: transactions, and their derived features."""

    def matrix(kind: str, names: Sequence[str], dtype: type) -> Any:
        values: Any = np.empty((len(table), len(names)), dtype)
        for place, name in enumerate(names):
            values[:, place] = table[f"{kind}.{name}"].to_numpy()
        return values

    schema = contract.schema
    batch = Transactions(
        ids=table["transaction_id"].to_numpy(),
        times=table["timestamp"].cast(pa.int64()).to_numpy(),
        amounts=table["amount"].to_numpy(),
        currencies=table["currency"].to_numpy(),
        cards=table["card_id"].to_numpy(),
        merchants=table["merchant_id"].to_numpy(),
        features=Features(
            schema,
            matrix("features", schema.numeric, np.float32),
            matrix("features", schema.categorical, object),
        ),
    )
    return batch, matrix("derived", contract.derived, np.float32)


def scored_inputs(table: pa.Table, contract: Contract) -> Features:
    """The features of `scored` rows, as the model read them."""
    return model_inputs(*read_inputs(table, contract), contract)


def without_rules(table: pa.Table) -> pa.Table:
    """With the policy's own action and reason where a rule decided. It reads the columns `OF_THE_POLICY`."""
    for name in ("action", "reason"):
        own = pc.coalesce(table[f"policy_{name}"], table[name])
        table = table.set_column(table.column_names.index(name), name, own)
    return table


def of_a_sound_feed(table: pa.Table) -> Bools:
    """The rows whose `degraded` names no input. They may have lacked their profiles."""
    sound: Bools = pc.equal(pc.binary_join(table["degraded"], " "), PROFILES).fill_null(True).to_numpy()
    return sound


def _payment_columns(batch: Transactions, live: Bools) -> dict[str, pa.Array]:
    columns = {
        "transaction_id": pa.array(batch.ids, pa.string()),
        "timestamp": pa.array(batch.times, TIME),
        "amount": pa.array(batch.amounts),
        "currency": pa.array(batch.currencies, pa.string()),
        "card_id": pa.array(batch.cards, pa.string()),
        "merchant_id": pa.array(batch.merchants, pa.string()),
        "backfill": pa.array(~live),
    }
    # Always there, for the ledger starts a new file wherever the columns change.
    for name, originals, kind in (
        ("original_amount", batch.original_amounts, pa.float64()),
        ("original_currency", batch.original_currencies, pa.string()),
    ):
        is_absent = originals is None
        columns[name] = (
            pa.nulls(len(batch), kind) if is_absent else pa.array(originals, kind, from_pandas=True)
        )
    return columns


def _audit_columns(scored: Scored) -> dict[str, pa.Array]:
    """What is recorded of a decision beyond its message."""
    decisions, is_own = scored.decisions, ~scored.decisions.rules.astype(bool)
    cases = {row: found.cases for row, found in decisions.resemblances.items()}
    return {
        "review_chance": pa.array(decisions.review_chances.astype(np.float32)),
        "policy_action": pa.array(ACTIONS.take(decisions.policy_actions), pa.string(), mask=is_own),
        "policy_reason": pa.array(decisions.policy_reasons, pa.string(), mask=is_own),
        **{one.column: pa.array(found == 1, mask=np.isnan(found)) for one, found in scored.listed.items()},
        "resembles": pa.array(list(map(cases.get, range(len(decisions)))), NAMES),
    }


def _feature_columns(batch: Transactions) -> dict[str, pa.Array]:
    features = without_secrets(batch.features)
    values = [*_columns_of(features.numeric), *_columns_of(features.categorical, pa.string())]
    columns = {FEATURE + name: one for name, one in zip(features.schema.names, values, strict=True)}
    kept = pa.nulls(len(batch), pa.string()) if batch.kept is None else pa.array(batch.kept, pa.string())
    return columns | {KEPT: kept}


def _columns_of(matrix: NDArray[Any], kind: pa.DataType | None = None) -> list[pa.Array]:
    """Slices of one array, for a conversion costs several times what a slice does."""
    (rows, columns), whole = matrix.shape, pa.array(matrix.ravel("F"), kind, from_pandas=True)
    return [whole.slice(place * rows, rows) for place in range(columns)]
