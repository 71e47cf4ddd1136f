"""CSV that a spreadsheet shows as it is."""

from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from .clock import spelled


def write_csv(table: pa.Table, destination: Path | BinaryIO, *, header: bool = True) -> None:
    harmless = pa.table(list(map(_harmless, table.columns)), names=table.column_names)
    pyarrow.csv.write_csv(harmless, destination, pyarrow.csv.WriteOptions(include_header=header))


def _harmless(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if pa.types.is_timestamp(column.type):
        return spelled(column)
    if pa.types.is_list(column.type):
        return _harmless(pc.binary_join(column, ";"))
    if pa.types.is_string(column.type):
        # An apostrophe keeps a spreadsheet from running an id as a formula.
        escaped = pc.replace_substring_regex(column, r"^([=+\-@\t\r])", r"'\1")
        return pc.if_else(pc.match_substring_regex(column, r"^-\d+$"), column, escaped)
    return column
