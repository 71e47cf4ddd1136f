"""Reading CSV and other delimited files.

Arrow reads the rows; the slower `csv` module finds the header and line numbers.
"""

import csv
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ...errors import InputError
from ..spelling import Spelling
from .limits import LARGEST_CELL, MOST_COLUMNS, large_cell, require_few_columns, require_room
from .numbers import likely_marks
from .sheet import Sheet
from .text_files import blocks, is_gzipped, open_text

log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 50
# Not "NA", which is also Namibia and North America.
_EMPTY = ("", "NULL", "null", "NaN", "nan", "#N/A", r"\N")


@dataclass(frozen=True)
class _Header:
    encoding: str
    line: int
    delimiter: str
    names: list[str]


def read_delimited(path: Path, has_role: Callable[[str], bool], spelling: Spelling) -> Sheet:
    """Every cell as text, so that ids stay as written."""
    # This pass also finds bad bytes: Arrow prints a traceback for a ragged row that it cannot decode.
    lines = characters = 0
    for _, block in blocks(path, spelling.encoding):
        lines, characters = lines + block.count("\n"), characters + len(block)
        require_room(path, rows=lines, cells=0, text=characters)
    header = _find_header(path, has_role, spelling.encoding)
    require_few_columns(path, len(header.names))
    separators = lines * len(header.names)
    require_room(path, rows=lines, cells=separators, text=characters - separators)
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
        lines = [line.rstrip("\n") for line in islice(file, _HEADER_WITHIN)]
    candidates = (
        _Header(encoding, number, delimiter, names)
        for number, line in enumerate(lines, 1)
        if line.strip()
        for delimiter, names in _splits(line, f"{path}, line {number}").items()
    )
    header = max(
        candidates,
        key=lambda header: (sum(map(has_role, header.names[:MOST_COLUMNS])), len(header.names)),
        default=None,
    )
    if not header:
        raise InputError(f"{path} is empty. Export it again, with a header and rows.")
    if any(line.strip(_DELIMITERS + " ") for line in lines[: header.line - 1]):
        log.warning("%s: line %d is the header; what stands above it is not read.", path, header.line)
    return header


def _splits(line: str, place: str) -> dict[str, list[str]]:
    """The line's cells by each delimiter that leaves none too large."""
    splits = {}
    for delimiter in _DELIMITERS:
        with suppress(csv.Error):
            splits[delimiter] = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    if not splits:
        raise large_cell(place)
    return splits


def _read_cells(path: Path, header: _Header) -> pa.Table:
    """The rows that have something in them, trimmed, with null for an empty cell."""
    places = [str(at) for at in range(len(header.names))]
    with pa.input_stream(path, compression="gzip" if is_gzipped(path) else None) as file:
        columns = pyarrow.csv.read_csv(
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
        ).columns
    for at, written in enumerate(columns):  # in place, so that only one column is held twice
        cells = pc.utf8_trim_whitespace(written)
        columns[at] = pc.if_else(pc.is_in(cells, pa.array(_EMPTY)), None, cells)
    table = pa.table(columns, names=places)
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
        except csv.Error as error:
            place, is_large = f"{path}, line {line}", "field limit" in str(error)
            if is_large and header.line + reader.line_num == line:
                raise large_cell(place) from None
            end = f"within {LARGEST_CELL:,} bytes, the most of a cell" if is_large else "where its cell ends"
            raise InputError(f'{place}: a quote (") is not closed {end}. Close or remove it.') from None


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
