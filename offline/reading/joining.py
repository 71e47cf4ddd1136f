"""Joining the columns that a name such as Year+Month+Day+Time or Holder+Card spells out."""

import re
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc

from ...models.data.normalisation import fold
from ...models.data.roles import Roles
from . import texts
from .sheet import Column, Sheet, matches

_PART_OF_A_DATE = r"\d{1,4}(\.0+)?|\pL+"


def parts_of(name: str | None) -> list[str]:
    """The columns that a name spells out, if it does.

    >>> parts_of("Date+Time"), parts_of("Date")
    (['Date', 'Time'], [])
    """
    return parts if len(parts := (name or "").split("+")) > 1 else []


def joined(sheet: Sheet, roles: Roles) -> Sheet:
    """The sheet with one column in place of the parts of each role that has several."""
    columns, used = {}, set[str]()
    for name in (roles.time, roles.label_time, roles.id, roles.card, roles.merchant):
        if name and name not in sheet and (parts := parts_of(name)) and all(part in sheet for part in parts):
            cells = [sheet[part] for part in parts]
            is_time = name in (roles.time, roles.label_time)
            columns[name] = _time(cells) if is_time else _key(cells)
            used.update(map(fold, parts))
    if not columns:
        return sheet
    table = sheet.table.select([at for at, name in enumerate(sheet.names) if fold(name) not in used])
    for name, column in columns.items():
        table = table.append_column(name, column)
    return replace(sheet, table=table)


def _key(parts: list[Column]) -> pa.Array:
    """The ids with a plus between them; null where any is missing."""
    return pc.binary_join_element_wise(*(pa.array(texts.ids(part), pa.string()) for part in parts), "+")


def _time(parts: list[Column]) -> pa.Array:
    """A date in one column or three, and then a time of day in up to three, or with its offset."""
    count = 3 if len(parts) >= 3 and _mostly(parts[0], _PART_OF_A_DATE) else 1
    date, clock = _in_calendar_order(parts[:count]), parts[count:]
    pieces = [pc.replace_substring_regex(_joined(date, "-"), r" 00:00:00(\.0+)?$", "")]
    if clock and _mostly(clock[0], r"\d\d?(\.0+)?") and (clock[1:] or "hour" in fold(clock[0].name)):
        pieces.append(pc.binary_join_element_wise(_joined(clock, ":", 2), "" if clock[1:] else ":00", ""))
    elif clock:
        pieces.append(_joined(clock, " "))
    stated = pc.coalesce(*(part.text() for part in parts)).is_valid()
    return pc.if_else(stated, pc.binary_join_element_wise(*pieces, " "), None)


def _in_calendar_order(parts: list[Column]) -> list[Column]:
    """Year, month and day, if their names tell which is which."""
    named = [
        [part for part in parts if re.search(unit, fold(part.name))] for unit in ("year", "month", "day")
    ]
    return [found[0] for found in named] if all(len(found) == 1 for found in named) else parts


def _joined(parts: list[Column], mark: str, width: int = 0) -> pa.Array:
    # Where a part is missing, the question mark keeps the others from being read.
    cells = (pc.replace_substring_regex(part.text().fill_null("?"), r"^(\d+)\.0+$", r"\1") for part in parts)
    return pc.binary_join_element_wise(*(pc.utf8_lpad(text, width, "0") for text in cells), mark)


def _mostly(column: Column, pattern: str) -> bool:
    text = column.sample(1000).text()
    return bool(2 * matches(text, pattern).sum() > len(text))
