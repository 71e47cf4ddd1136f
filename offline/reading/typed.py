"""Reading tables with typed columns: Parquet files and DataFrames."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from ...models.data.normalisation import category
from ..spelling import Spelling
from .parquet_size import require_within_limits
from .sheet import Sheet

FEATURES = "features"
"""The field of a message that holds its features."""


def read_parquet(path: Path, spelling: Spelling) -> Sheet:
    with path.open("rb") as file:
        require_within_limits(path, file)
        return _sheet(pq.ParquetFile(file).read(), str(path), lambda row: f"row {row + 1}", spelling)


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
