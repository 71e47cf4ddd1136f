"""Reading tables with typed columns: Parquet files and DataFrames."""

from collections.abc import Callable
from pathlib import Path
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...infra.field_mapping import FEATURES
from ...models.data.normalisation import category
from ..spelling import Spelling
from .parquet_size import require_within_limits
from .sheet import Sheet


def read_parquet(path: Path, spelling: Spelling) -> Sheet:
    with path.open("rb") as file:
        require_within_limits(path, file)
        # In nanoseconds, an INT96 time such as 9999-12-31 would wrap around.
        parquet = pq.ParquetFile(file, coerce_int96_timestamp_unit="ms", arrow_extensions_enabled=True)
        table = _with_instants(parquet.read(), parquet)
    return _sheet(table, str(path), lambda row: f"row {row + 1}", spelling)


def _with_instants(table: pa.Table, parquet: pq.ParquetFile) -> pa.Table:
    """INT96 has no mark for UTC, in which Spark and Hive store it. Arrow and Impala store local times."""
    if "parquet-mr" not in (parquet.metadata.created_by or ""):
        return table
    names = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    for at, field in enumerate(table.schema):
        if field.name in names:
            table = table.set_column(at, field.name, table.column(at).cast(pa.timestamp("ms", "UTC")))
    return table


def _as_usual_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """String views and UUIDs as plain strings. Any other column stays as it is."""
    if cells.type == pa.uuid():
        values = (
            value and str(UUID(bytes=value)) for part in cells.chunks for value in part.storage.to_pylist()
        )
        return pa.chunked_array([pa.array(values, pa.string())])
    return cells.cast(pa.large_string()) if cells.type == pa.string_view() else cells


def read_frame(frame: pd.DataFrame, spelling: Spelling) -> Sheet:
    """A DataFrame as a sheet. Its index is not read."""
    table = pa.table([_cells(column) for _, column in frame.items()], names=list(map(str, frame.columns)))
    return _sheet(table, "The DataFrame", lambda row: f"position {row}", spelling)


def _cells(column: pd.Series) -> pa.Array:
    """Categories are text even if they are numbers, and so is a column of several types."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).map(category, na_action="ignore")
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        return pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True)


def _sheet(table: pa.Table, source: str, locate: Callable[[int], str], spelling: Spelling) -> Sheet:
    declared: list[str] = []
    at = table.schema.get_field_index(FEATURES)
    if at >= 0 and pa.types.is_struct(table.field(at).type):
        declared = [field.name for field in table.field(at).type]
        features, table = table.column(at).flatten(), table.remove_column(at)
        table = pa.table(table.columns + features, names=table.column_names + declared)
    table = pa.table(list(map(_as_usual_text, table.columns)), names=table.column_names)
    texts = (pa.string(), pa.large_string())
    of_text = [
        field.name for field in table.schema if field.type in texts or pa.types.is_dictionary(field.type)
    ]
    return Sheet(
        source=source,
        format="typed",
        table=table,
        locate=locate,
        quoted=frozenset(map(str.strip, of_text)),
        declared=frozenset(map(str.strip, declared)),
        spelling=spelling,
    )
