"""Parsing numbers, with decimal commas, thousands separators and currency signs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import FLOAT32_MAX, Bools, Floats, Ints
from ...models.data.normalisation import NO_NUMBER_WORDS, truth_value
from .sheet import Column, distinct, is_number, matches, try_cast

NO_VALUE = "(?i)" + "|".join(map(re.escape, NO_NUMBER_WORDS))
"""Words for a missing value, in a column that does not hold words."""

# By decimal mark. Thousands are set off by the other mark, a space or an apostrophe.
_NUMBER = {
    mark: rf"(?i)[+-]?(inf|infinity|(\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?"
    rf"|[{mark}]\d+(e[+-]?\d+)?)"
    for mark, other in (".,", ",.")
}
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_TYPOGRAPHY = {
    r"\p{Zs}": " ",
    "−": "-",
    "\u2019": "'",
    r"^ *([+(-]?) ?\p{Sc} ?| ?\p{Sc} *([)-]?) *$": r"\1\2",
    r"^ *(?:\((\d[\d.,' ]*)\)|(\d[\d.,' ]*)-) *$": r"-\1\2",  # accountants write (7.10) and 7.10-
}


def numbers(column: Column, way_out: str, *, required: bool = False, truths: bool = False) -> Floats:
    """The column as float64, NaN where a cell is empty. `way_out` is the user's other choice.

    With `truths`, words such as true and no are 1 and 0.
    """
    values, strays = try_numbers(column)
    if truths and strays.any():
        words, places = distinct(column.text())
        said = np.array([truth_value(word or "") for word in words.to_pylist()], float)[places]
        values, strays = np.where(strays, said, values), strays & np.isnan(said)
    way_out = f"Fix the cell, or {way_out}."
    column.refuse(strays | np.isnan(values) if required else strays, f"is not a number. {way_out}")
    column.refuse(np.abs(values) > FLOAT32_MAX, f"is too large a number. {way_out}")
    return values


def try_numbers(column: Column) -> tuple[Floats, Bools]:
    """The values, NaN where there is none, and which cells hold something other than a number."""
    cells = column.cells if is_number(column.cells) else column.text()
    is_typed = is_number(cells) or pa.types.is_decimal(column.cells.type) or column.sheet.format == "jsonl"
    points_are_decimal = is_typed or not column.sheet.may_have_decimal_commas
    if points_are_decimal and (values := try_cast(cells, pa.float64())) is not None:
        return np.asarray(values), np.zeros(len(cells), bool)
    written, places = distinct(cells)
    text = _plain(written)
    mark = _decimal_mark(column, text, places)
    readable = matches(text, _NUMBER[mark])
    digits = pc.replace_substring_regex(text, "[, ']" if mark == "." else "[. ']", "")
    values = pc.if_else(readable, pc.replace_substring(digits, ",", "."), None).cast(pa.float64())
    strays = ~readable & ~matches(text.fill_null(""), NO_VALUE)
    return np.asarray(values)[places], strays[places]


def amounts(column: Column, flag: str, *, required: bool) -> Floats:
    """Amounts, which may bear a currency's sign as long as it is the same one."""
    values = numbers(column, f"name another column with {flag}", required=required)
    if not is_number(column.cells):
        signs = pc.extract_regex(column.text(), r"(?P<sign>\p{Sc})").flatten()[0]
        if signs.null_count < len(signs):
            other = pc.not_equal(signs, signs.drop_null()[0]).fill_null(False)
            column.refuse(
                np.asarray(other),
                "is in another currency than those above. Convert them to one, or write the currencies "
                "in a column of their own.",
            )
    return values


def likely_marks(sample: pa.Table) -> frozenset[str]:
    """The decimal marks that some cell of a table of text shows beyond doubt."""
    text = _plain(
        pa.chunked_array([chunk for cells in sample.columns for chunk in cells.chunks], pa.string()).unique()
    )
    return frozenset(mark for mark, shown in _shown_marks(text).items() if shown.any())


def _plain(text: pa.Array) -> pa.Array:
    """Without currency signs and typographers' characters, and with a minus in front."""
    for pattern, replacement in _TYPOGRAPHY.items():
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.utf8_trim_whitespace(text)


def _shown_marks(text: pa.Array) -> dict[str, Bools]:
    point, comma = matches(text, _NUMBER["."]), matches(text, _NUMBER[","])
    return {".": point & ~comma, ",": comma & ~point}


def _decimal_mark(column: Column, text: pa.Array, places: Ints) -> str:
    """The mark that was stated, else the one that the column shows, else that of the rest of its file."""
    if stated := column.sheet.spelling.decimal:
        return stated
    marks = column.sheet.likely_marks
    votes = {mark: int(shown[places].sum()) for mark, shown in _shown_marks(text).items()}
    if any(votes.values()):
        return max(votes, key=votes.__getitem__)
    if len(marks) == 1:
        return min(marks)
    doubtful = matches(text, _EITHER_WAY) & (bool(marks) | matches(text, ".*,.*"))
    column.refuse(
        doubtful[places],
        "may have thousands or decimals, and the file does not show which. "
        'Name the decimal mark with --decimal "," or --decimal ".".',
    )
    return "."
