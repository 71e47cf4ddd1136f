"""CSV and its kin. Arrow reads the rows; the slower `csv` module finds the header and line numbers."""

import codecs
import csv
import gzip
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ..spelling import Spelling, codec
from .numbers import likely_marks
from .sheet import Sheet

log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
# Not "NA", which is also Namibia and North America.
_EMPTY = ("", "NULL", "null", "NaN", "nan", "#N/A", r"\N")


def open_text(path: Path, encoding: str, errors: str = "strict") -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=codec(encoding), errors=errors, newline="")


@dataclass(frozen=True)
class _Header:
    encoding: str
    line: int
    delimiter: str
    names: list[str]


def read_delimited(path: Path, has_role: Callable[[str], bool], spelling: Spelling) -> Sheet:
    """Every cell as text, so that ids stay as written."""
    with open_text(path, spelling.encoding) as file:
        # Decoded once for the error alone: Arrow prints a traceback for a ragged row that it cannot decode.
        while file.read(1 << 20):
            pass
    header = _find_header(path, has_role, spelling.encoding)
    try:
        table = _read_cells(path, header)
    except pa.ArrowInvalid:
        _check_rows(path, header)
        raise
    # A quote that is never closed takes the rows below into its cell, and Arrow does not object.
    if any(pc.any(pc.match_substring(cells, "\n")).as_py() for cells in table.columns):
        _check_rows(path, header)
    marks = likely_marks(table.slice(0, 1000))
    return Sheet(
        source=str(path),
        format="csv",
        table=table,
        locate=lambda row: f"line {next(islice(_rows(path, header), row, None))[0]}",
        likely_marks=marks or frozenset(".," if header.delimiter == ";" else ""),
        spelling=spelling,
    )


def _find_header(path: Path, has_role: Callable[[str], bool], encoding: str) -> _Header:
    """The first line that names the most roles, under whichever delimiter does it."""
    with open_text(path, encoding) as file:
        lines = [line.rstrip("\r\n")[: csv.field_size_limit()] for line in islice(file, _HEADER_WITHIN)]
    if any("\0" in line for line in lines):
        raise InputError(f"{path} is not text in this encoding. Name its own, as in --encoding utf-16-le.")
    if lines and lines[0].startswith(("\ufeff", codecs.BOM_UTF8.decode(encoding, "replace"))):
        raise InputError(f"{path} has a byte-order mark. Give --encoding utf-8 or utf-16, not {encoding}.")
    candidates = [
        _Header(
            encoding, number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        )
        for number, line in enumerate(lines, 1)
        for delimiter in _DELIMITERS
        if line.strip()
    ]
    if not candidates:
        raise InputError(f"{path} is empty. Export it again, with a header and rows.")
    header = max(candidates, key=lambda header: (sum(map(has_role, header.names)), len(header.names)))
    if any(line.strip(_DELIMITERS + " ") for line in lines[: header.line - 1]):
        log.warning("%s: line %d is the header; what stands above it is not read.", path, header.line)
    return header


def _read_cells(path: Path, header: _Header) -> pa.Table:
    """The rows that have something in them, trimmed, with null for an empty cell."""
    places = [str(at) for at in range(len(header.names))]
    with pa.input_stream(path, compression="gzip" if path.suffix.lower() == ".gz" else None) as file:
        table = pyarrow.csv.read_csv(
            file,
            pyarrow.csv.ReadOptions(
                skip_rows=header.line, column_names=places, block_size=16 << 20, encoding=header.encoding
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.delimiter,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "error" if row.text.strip(header.delimiter + " ") else "skip",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(places, pa.string())),
        )
    for at, place in enumerate(places):
        cells = pc.utf8_trim_whitespace(table.column(at))
        table = table.set_column(at, place, pc.if_else(pc.is_in(cells, pa.array(_EMPTY)), None, cells))
    filled = reduce(pc.or_, map(pc.is_valid, table.columns))
    return (table if pc.all(filled).as_py() else table.filter(filled)).rename_columns(header.names)


def _rows(path: Path, header: _Header, *, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The same rows as `_read_cells`, each with the line it starts on."""
    with open_text(path, header.encoding) as file:
        reader = csv.reader(islice(file, header.line, None), delimiter=header.delimiter, strict=strict)
        line = header.line + 1
        try:
            for cells in reader:
                if any(cell.strip() not in _EMPTY for cell in cells):
                    yield line, cells
                line = header.line + reader.line_num + 1
        except csv.Error:
            raise InputError(
                f'{path}, line {line}: a quote (") is not closed where its cell ends. Close or remove it.'
            ) from None


def _check_rows(path: Path, header: _Header) -> None:
    line = None
    for line, cells in _rows(path, header, strict=True):
        if len(cells) != len(header.names):
            raise InputError(
                f"{path}, line {line} has {len(cells)} cells, but the header on line {header.line} has "
                f"{len(header.names)}. Fix the line; a cell that holds {header.delimiter!r} needs quotes."
            )
    if line is None:
        raise InputError(f"{path} has no transactions in it. Export it again, with its rows.")
