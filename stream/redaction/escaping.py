"""Escaping users' text for a terminal and for a spreadsheet, so that it stays text."""

from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...clock import spelled
from .card_numbers import mask

LONGEST = 300
"""The most characters of a text that are displayed."""


def displayed(sent: str | bytes) -> str:
    r"""One short line, without card numbers or anything that a terminal would act on.

    >>> print(displayed(b"\x1b[2J4111 1111 1111 1111\n"))
    \x1b[2J•••• 1111\n
    """
    text = sent if isinstance(sent, str) else sent.decode(errors="replace")
    if len(text) > LONGEST:
        # What a cut leaves of a card number would not be recognised as one.
        text = text[:LONGEST].rstrip("0123456789- \t\r\n") + "…"
    return printable(mask(text))


def printable(text: str) -> str:
    return "".join(one if one.isprintable() else one.encode("unicode_escape").decode() for one in text)


def write_csv(table: pa.Table, destination: Path | BinaryIO, *, header: bool = True) -> None:
    r"""Write CSV that is safe from formula injection when a spreadsheet opens it.

    >>> import io
    >>> table = pa.table({"id": pa.chunked_array([[], ["=1"]], pa.string())})
    >>> write_csv(table, file := io.BytesIO(), header=False)
    >>> file.getvalue() == b'"\'=1"\n'
    True
    """
    harmless = pa.table(list(map(_harmless, table.columns)), names=table.column_names)
    # For an empty first batch, Arrow writes out a buffer that it never filled.
    filled = pa.Table.from_batches(filter(len, harmless.to_batches()), harmless.schema)
    pyarrow.csv.write_csv(filled, destination, pyarrow.csv.WriteOptions(include_header=header))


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
