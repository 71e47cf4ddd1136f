"""Dates and times without separators, such as 20260304 and 120000, which could pass for Unix seconds."""

import pyarrow as pa
import pyarrow.compute as pc

from .sheet import Column, matches

_YEAR, _MONTH, _DAY = r"(19|20)\d\d", r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_LONG = {
    "ymd": rf"{_YEAR}{_MONTH}{_DAY}(\d{{4}}|\d{{6}})?",
    "dmy": rf"({_DAY}|[1-9]){_MONTH}{_YEAR}",
    "mdy": rf"({_MONTH}|[1-9]){_DAY}{_YEAR}",
}
_SHORT = {"ymd": rf"\d\d{_MONTH}{_DAY}", "dmy": rf"{_DAY}{_MONTH}\d\d", "mdy": rf"{_MONTH}{_DAY}\d\d"}
_CLOCK = r"([01]?\d|2[0-3])[0-5]\d[0-5]\d|([0-5]?\d)?[0-5]\d|\d"
_FEWEST = 3
"""Distinct values. Fewer may be seconds that happen to read as a date with the year last."""


def are_packed_dates(column: Column) -> bool:
    """Whether most values are such dates, so that one odd cell cannot turn the others into seconds."""
    values, order = pc.unique(column.sample(10_000).text()).drop_null(), column.sheet.spelling.date_order
    if order:
        pattern = f"{_LONG[order]}|{_SHORT[order]}"
    else:
        pattern = "|".join(_LONG.values()) if len(values) >= _FEWEST else _LONG["ymd"]
    found = int(matches(values, rf"({pattern})(\.0+| \d+)?").sum())
    return found > 0 and 2 * found >= len(values)


def are_packed_clocks(column: Column) -> bool:
    """Whether these are times of day, and the date is in another column."""
    if not any("date" in name.lower() for name in column.sheet.names if name != column.name):
        return False
    text = column.text().drop_null()
    return bool(matches(text, _CLOCK).all() and matches(text, r"\d{5,}").any())


def unpacked(text: pa.Array, order: str | None) -> pa.Array:
    """The text with separators inserted. A date gets them only if the order of its numbers is known."""
    marks = {r"^(\d\d)(\d\d)(\d\d)( |$)": r"\1-\2-\3\4"} if order else {}
    if order == "ymd":
        marks[r"^(\d{4})(\d\d)(\d\d)T?(\d\d)(\d\d)$"] = r"\1-\2-\3 \4:\5"
        marks[r"^(\d{4})(\d\d)(\d\d)[T ]?"] = r"\1-\2-\3 "
    elif order:
        marks[r"^(\d\d?)(\d\d)(\d{4})( |$)"] = r"\1-\2-\3\4"
    marks[r" (\d\d)(\d\d)(\d\d)$"] = r" \1:\2:\3"
    for pattern, marked in marks.items():
        text = pc.replace_substring_regex(text, pattern, marked)
    return text
