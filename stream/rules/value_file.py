"""A file of a list's values: one to a line, or one column of a table."""

import csv
import io
import logging
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ...errors import InputError
from ...models.data.normalisation import words_of
from .fields import Field
from .lists import MOST_ENTRIES

LARGEST_FILE = 2**28
DELIMITERS = ",;\t"
HEADER_WITHIN = 50
"""Lines."""

_ESCAPED = re.compile(r"""^'(?=[=+\-@])|^="(.*)"$""")
"""The two ways to keep a spreadsheet from reading text as a formula or a number."""
_COMMENT = re.compile(r"^#(?: .*)?$", re.MULTILINE)
_LONG_NUMBER = re.compile(r"[1-9][0-9]{15,18}")
_log = logging.getLogger(__name__)


class _Layout(NamedTuple):
    delimiter: str
    header_line: int = 0
    column: int = 0
    width: int = 1


def read_values(path: Path, field: Field) -> list[str]:
    """Of a table, the column that is named like the field, or else `value`."""
    text = _COMMENT.sub("", read_text(path, LARGEST_FILE))
    layout = _header(text, field) or _Layout(max(DELIMITERS, key=text.count))
    values = [value for cell in _cells(text, layout, path, field) if (value := cell.strip())]
    if len(values) > MOST_ENTRIES:
        raise InputError(f"{path} has {len(values):,} values, and a list holds {MOST_ENTRIES:,} at most.")
    # What is left of a card number then is no longer known for one, and would be stored as it is.
    long = list(filter(_LONG_NUMBER.fullmatch, values))
    if len(long) > 2 and not any(number[15:].strip("0") for number in long):
        raise InputError(
            f"{path}: every long number ends in 0, as when a spreadsheet keeps only 15 digits. "
            "Export the column as text."
        )
    if layout.width > 1:
        _log.warning("%s: only column %d is read, so no reason or expiry is.", path, layout.column + 1)
    return [_ESCAPED.sub(r"\1", value) if value[0] in "'=" else value for value in values]


def read_text(path: Path, largest: int) -> str:
    if path.stat().st_size > largest:
        raise InputError(f"{path} is larger than {largest // 2**20} MiB.")
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8. Save it so.") from None


def _header(text: str, field: Field) -> _Layout | None:
    for number, line in enumerate(text.split("\n", HEADER_WITHIN)[:HEADER_WITHIN], 1):
        delimiter = max(DELIMITERS + "|", key=line.count)
        names = [words_of(cell) for cell in line.split(delimiter)]
        # Alone and further down, "value" is more likely one than a header.
        for name in (words_of(field.name), *["value"] * (len(names) > 1 or number == 1)):
            if name in names:
                return _Layout(delimiter, number, names.index(name), len(names))
    return None


def _cells(text: str, layout: _Layout, path: Path, field: Field) -> Iterator[str]:
    lines = islice(io.StringIO(text), layout.header_line, None)
    rows, line = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True), layout.header_line + 1
    try:
        for cells in rows:
            if any(map(str.strip, cells[layout.width :])):
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells. Give one value to a line, in double "
                    f"quotes if it holds {layout.delimiter!r}, or name the column {field.name} in a header."
                )
            if len(cells) > layout.column:
                if "\n" in cells[layout.column]:
                    raise csv.Error
                yield cells[layout.column]
            line = layout.header_line + rows.line_num + 1
    except csv.Error:
        raise InputError(f'{path}, line {line}: a quote (") is not closed. Close or remove it.') from None
