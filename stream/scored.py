"""The `scored` topic: what the model saw and said, as Arrow streams, for the ledger and for auditors."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..models.arrays import Bools, Floats
from .decisions import TIME
from .transactions import Transactions

FORMAT = 1
LARGEST_CHUNK = 512 * 1024


def scored_table(
    batch: Transactions, live: Bools, derived: Floats, derived_names: Sequence[str], decisions: pa.Table
) -> pa.Table:
    """One row for each transaction. `decisions` are those of the `live` rows; the others get nulls."""
    features = batch.features
    columns = {
        "transaction_id": pa.array(batch.ids, pa.string()),
        "timestamp": pa.array(batch.times, TIME),
        "amount": pa.array(batch.amounts),
        "currency": pa.array(batch.currencies, pa.string()),
        "card_id": pa.array(batch.cards, pa.string()),
        "merchant_id": pa.array(batch.merchants, pa.string()),
        "backfill": pa.array(~live),
    }
    decision_of_row = pa.array(np.cumsum(live) - 1, mask=~live)
    undescribed = [name for name in decisions.column_names if name not in columns]
    columns |= {name: decisions[name].take(decision_of_row) for name in undescribed}
    columns["review_chance"] = pc.equal(columns["route"], "review").cast(pa.float32())

    categorical = [pa.array(column, pa.string()) for column in features.categorical.T]
    values = [*_numbers(features.numeric), *categorical]
    columns |= {f"features.{name}": v for name, v in zip(features.schema.names, values, strict=True)}
    columns |= {f"derived.{name}": v for name, v in zip(derived_names, _numbers(derived), strict=True)}
    return pa.table(columns, metadata={"dubio.format": str(FORMAT)})


def chunks(table: pa.Table) -> Iterator[bytes]:
    """The table as Arrow IPC streams that each fit a Kafka record."""
    if table.nbytes < LARGEST_CHUNK or len(table) == 1:
        buffer = pa.BufferOutputStream()
        with pa.ipc.new_stream(buffer, table.schema) as stream:
            stream.write_table(table)
        if buffer.tell() < LARGEST_CHUNK or len(table) == 1:
            yield buffer.getvalue().to_pybytes()
            return
    yield from chunks(table.slice(0, len(table) // 2))
    yield from chunks(table.slice(len(table) // 2))


def _numbers(matrix: Floats) -> list[pa.Array]:
    return [pa.array(column, from_pandas=True) for column in np.ascontiguousarray(matrix.T)]
