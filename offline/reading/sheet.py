"""A file as a raw table, whose cells can be traced back to their lines for error messages."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools, Ints
from ...errors import InputError
from ...models.data.normalisation import fold
from ...stream.redaction import card_numbers
from ..spelling import PLAIN, Spelling


def quoted(text: str, longest: int | None = 60) -> str:
    """A file's text for a message, with card numbers hidden and control characters escaped."""
    return json.dumps(card_numbers.hide(text[: longest and longest + 100])[:longest], ensure_ascii=False)


def listed(names: Iterable[str], most: int = 40) -> str:
    """Column names for a message. They are cells where a file has no header, hence the hiding."""
    shown = [quoted(name) for name in names]
    rest = f" and {len(shown) - most} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """One file as a raw table, before its columns are parsed."""

    source: str  # what messages call it
    format: Literal["csv", "jsonl", "typed"]
    table: pa.Table
    locate: Callable[[int], str]  # from a row of the table to its place in the file: "line 812"
    quoted: frozenset[str] = frozenset()  # columns that the file itself declares to be text
    declared: frozenset[str] = frozenset()  # columns that came out of a `features` object
    likely_marks: frozenset[str] = frozenset()  # the decimal marks that its cells suggest
    spelling: Spelling = PLAIN

    def __post_init__(self) -> None:
        if not len(self):
            raise InputError(f"{self.source} has no transactions in it. Export it again, with its rows.")
        if twice := [name for at, name in enumerate(self.names) if self._places[fold(name)] != at]:
            raise InputError(f"{self.source} has more than one column named {listed(twice)}. Rename one.")

    @property
    def may_have_decimal_commas(self) -> bool:
        return "," in (self.spelling.decimal or self.likely_marks)

    def __len__(self) -> int:
        return int(self.table.num_rows)

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._places

    def __getitem__(self, name: str | None) -> "Column":
        """The column of that name; an empty one where the file has none."""
        if name is None or name not in self:
            return Column(self, name or "", pa.nulls(len(self), pa.string()))
        at = self._places[fold(name)]
        cells = self.table.column(at).combine_chunks()
        if pa.types.is_dictionary(cells.type):
            cells = cells.dictionary_decode()
        return Column(self, self.names[at], cells)

    @cached_property
    def names(self) -> list[str]:
        return [name.strip() or f"Unnamed: {at}" for at, name in enumerate(self.table.column_names)]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {fold(name): at for at, name in enumerate(self.names)}


@dataclass(frozen=True)
class Column:
    """One column of one file."""

    sheet: Sheet
    name: str
    cells: pa.Array

    def text(self) -> pa.Array:
        """The cells as text without spaces around it; null where they are empty."""
        try:
            text = self.cells.cast(pa.string())
        except pa.ArrowException:
            raise InputError(
                f'{self.sheet.source}, column "{self.name}" holds {self.cells.type}, not text or numbers. '
                "Export it as one of those, or leave it out."
            ) from None
        if pa.types.is_decimal(self.cells.type):  # Arrow writes zero as 0E-10
            text = pc.replace_substring_regex(text, r"^0E.*|\.0+$", "")
            return pc.if_else(pc.equal(text, ""), "0", text)
        text = text if self.sheet.format == "csv" else pc.utf8_trim_whitespace(text)
        return pc.if_else(pc.equal(text, ""), None, text)

    def sample(self, most: int) -> Self:
        """The first cells that are not null."""
        return replace(self, cells=self.cells.drop_null()[:most])

    def refuse(self, bad: Bools, problem: str) -> None:
        """Stop at the first bad cell, if there is one. `problem` goes on from the cell's value."""
        if bad.any():
            row = int(bad.argmax())
            value = self.cells.slice(row, 1).cast(pa.string())[0].as_py()
            shown = quoted(value) if value else "an empty cell"
            raise InputError(f"{self.place(row)}: {shown} {problem}")

    def place(self, row: int) -> str:
        return f'{self.sheet.source}, {self.sheet.locate(row)}, column "{self.name}"'


def matches(text: pa.Array, pattern: str) -> Bools:
    """Which cells match the whole pattern; empty ones do not."""
    return np.asarray(pc.match_substring_regex(text, f"^(?:{pattern})$").fill_null(False))


def distinct(cells: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct values, null included, and each cell's place among them."""
    encoded = pc.dictionary_encode(cells, null_encoding="encode")
    return encoded.dictionary, np.asarray(encoded.indices, dtype=np.int64)


def try_cast(cells: pa.Array, to: pa.DataType) -> pa.Array | None:
    """The cells as another type, or None if any of them is not of it."""
    try:
        # The first few alone, since Arrow is slow to fail: it words an error for every bad cell.
        cells[:100].cast(to, safe=False)
        return cells.cast(to, safe=False)
    except pa.ArrowInvalid:
        return None


def is_number(cells: pa.Array) -> bool:
    """Whether the file stores these cells as numbers."""
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))
