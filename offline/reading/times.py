"""Parsing event times and durations, from a file's columns and from the command line."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ... import clock
from ...arrays import Floats
from ...errors import InputError
from ...models.data.normalisation import fold
from ...models.data.roles import Roles
from ..spelling import PLAIN, Spelling
from .dates import are_local, dates, localised, milliseconds
from .numbers import NO_VALUE, try_numbers
from .packed import are_packed_clocks, are_packed_dates
from .sheet import Column, Sheet, is_number, matches

_UNITS = {"s": clock.SECOND, "m": clock.MINUTE, "h": clock.HOUR, "d": clock.DAY, "w": 7 * clock.DAY}
_SPREADSHEET_DAYS = (36_526, 54_789)  # the years 2000 to 2049
_RECENT = (946_684_800_000, 2_524_608_000_000)  # the same years
_ZONE_COLUMN = re.compile(
    r"((local|txn?|transaction)\W?_?)?((time\W?_?)?zone|tz|((utc|gmt|tz)\W?_?)?offset)(.?name)?"
)
_ZONE = r"[A-Z]{2,4}T|[A-Z][a-z]+/[A-Z].+|(UTC|GMT) ?[+-].+|\+\d+|[+-]\d\d?:\d\d|-[01]\d(00|30)"
_UTC = r"(?i)z|(etc/)?(utc|gmt)|(utc|gmt)?[+-]?0[0:]*"
_EXAMPLE = "2026-03-01T12:00:00Z"


def times(column: Column, unit: float | None, flag: str | None, *, required: bool = False) -> Floats:
    """Whole milliseconds since 1970; NaN where a cell is empty. `flag` is the column's option."""
    way_out = f"Write it as in {_EXAMPLE}" + (f", or name another column with {flag}." if flag else ".")
    if flag and matches(replace(column, cells=column.cells[:1]).text(), r"\d\d?:\d\d.*").any():
        way_out = _in_two_columns(column, flag)
    if pa.types.is_timestamp(kind := column.cells.type):
        values = milliseconds(column.cells)
        values = values if kind.tz else localised(column, values)
    elif pa.types.is_duration(kind) or isinstance(kind, pa.BaseExtensionType):
        raise InputError(f"{column.place(0)} holds {kind}, and no point in time. {way_out}")
    else:
        values = _from_text_or_numbers(column, unit, flag)
        unread = np.isnan(values) & column.cells.is_valid().to_numpy(zero_copy_only=False)
        if unread.any():
            column.refuse(
                unread & ~matches(column.text().fill_null(""), NO_VALUE), f"is not a date. {way_out}"
            )
    if required:
        column.refuse(np.isnan(values), f"is not a date. {way_out}")
    outside = (values < clock.EARLIEST) | (values > clock.LATEST)
    column.refuse(outside, f"is not within the years 1970 to 9999. {way_out}")
    return values


def require_zone(sheet: Sheet, roles: Roles, features: Sequence[str]) -> None:
    """Refuse to read times as UTC where a column beside them says that they are in another zone."""
    time = sheet[roles.time]
    for column in (sheet[name] for name in features if _ZONE_COLUMN.fullmatch(fold(name))):
        if not pa.types.is_nested(column.cells.type) and "utc" not in fold(time.name) and are_local(time):
            text = column.text()
            column.refuse(
                matches(text, ".+" if "time" in fold(column.name) else _ZONE) & ~matches(text, _UTC),
                f'is a time zone, and the times in "{time.name}" have no offset. Name their zone with '
                "--time-zone, as in America/Los_Angeles or UTC. If this column holds their offsets, "
                f'join it with --time "{time.name}+{column.name}".',
            )


def parse_bound(text: str, roles: Roles, spelling: Spelling = PLAIN) -> int:
    """`--from` or `--until` as event time: a date, or a number in the time column's own units.

    >>> parse_bound("1970-01-02", Roles()), parse_bound("24", Roles(time_unit=3600))
    (86400000, 86400000)
    """
    table = pa.table({"bound": [text.strip()]})
    sheet = Sheet(
        source="",
        format="csv",
        table=table,
        locate=str,
        spelling=replace(spelling, decimal=None, time_zone=spelling.time_zone or roles.time_zone),
    )
    try:
        return int(times(sheet["bound"], roles.time_unit, "", required=True)[0])
    except InputError:
        raise InputError(
            f'"{text}" is not a time from 1970 on. Give a date, as in 2026-03-01 or {_EXAMPLE}, '
            "or a number in the time column's own units."
        ) from None


def parse_duration(text: str) -> int:
    """A length of time in milliseconds.

    >>> parse_duration("7d"), parse_duration("1.5h"), parse_duration("0")
    (604800000, 5400000, 0)
    """
    if text.strip() == "0":
        return 0
    if found := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])", text.strip()):
        return round(float(found[1]) * _UNITS[found[2]])
    raise InputError(f'"{text}" is not a length of time. Give a number and s, m, h, d or w, as in 7d or 36h.')


def _in_two_columns(column: Column, flag: str) -> str:
    return f'If the date is in another column, name both, as in {flag} "Date+{column.name}".'


def _from_text_or_numbers(column: Column, unit: float | None, flag: str | None) -> Floats:
    if unit is None:
        if are_packed_dates(column):
            if column.sheet.spelling.date_order:
                return dates(column)
            problem = "looks like a date, not like seconds. If it is one, say --date-order ymd, dmy or mdy."
            column.refuse(np.asarray(column.cells.is_valid()), problem)
        if flag and are_packed_clocks(column):
            problem = f"looks like a time of day, not like seconds. {_in_two_columns(column, flag)}"
            column.refuse(np.asarray(column.cells.is_valid()), problem)
    return _from_numbers(column, unit) if is_number(column.cells) else _from_text(column, unit)


def _from_text(column: Column, unit: float | None) -> Floats:
    """Dates or numbers. Among dates, a number must be a recent Unix time, except in JSON Lines."""
    text = column.text()
    numeric = matches(text, r"[+-]?[\d ,']*\.?[\d,]*([eE][+-]?\d+)?")
    if not numeric.any():
        return dates(column)
    if numeric.sum() == len(text) - text.null_count:
        return _from_numbers(column, unit)
    written, counted = dates(column), _from_numbers(column, unit)
    if column.sheet.format == "jsonl" or np.isnan(written).all():
        return np.where(numeric, counted, written)
    return np.where(numeric & (_RECENT[0] <= counted) & (counted < _RECENT[1]), counted, written)


def _from_numbers(column: Column, unit: float | None) -> Floats:
    values = try_numbers(column)[0].clip(-1e21, 1e21)
    if unit is not None:
        scaled: Floats = np.floor(values * unit * clock.SECOND + 5e-4)
        return scaled
    stated = ~np.isnan(values)
    if _are_spreadsheet_days(column.name, values[stated]):
        column.refuse(stated, "looks like a date as a spreadsheet counts them. Format the column as dates.")
    return clock.from_unix(values)


def _are_spreadsheet_days(name: str, values: Floats) -> bool:
    first, last = _SPREADSHEET_DAYS
    return bool(
        ((first <= values) & (values < last)).all() and ("date" in name.lower() or (values % 1).any())
    )
