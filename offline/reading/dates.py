"""Parsing dates and times that are written as text."""

import logging
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats
from ...clock import DAY
from .packed import unpacked
from .sheet import Column, distinct, matches, try_cast

DATE_OR_TIME = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"([T, ]+\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d.*)?"
)
"""What a column of dates or times looks like, whether or not they can be read."""

_DAYS = ("%Y %m %d", "%Y %b %d", "%Y %B %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DAY_FIRST, _MONTH_FIRST = ("%d %m %Y",), ("%m %d %Y",)
_STATED = {
    "dmy": (*_DAY_FIRST, "%d %m %y"),
    "mdy": (*_MONTH_FIRST, "%m %d %y"),
    "ymd": ("%y %m %d",),
}
_CLOCKS = tuple(
    f"{clock}{zone}"
    for zone in ("%z", "")
    for clock in ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
)
_DAY_AND_CLOCK = re.compile(r"(.*?)(?:[Tt, ]+(\d\d?:\d\d.*))?", re.DOTALL)
_YEAR_LAST = r"\d\d?[-/]\d\d?[-/]\d{4}.*"
SHORT_YEAR = r"\d\d?[-/.]\d\d?[-/.]\d\d?([T, ].*)?"
_ABOVE_TWELVE = r"(1[3-9]|[23]\d)"
_WITH_ZONE = r"(?i).*(\d:\d\d.*|\d[T ]\d\d)(z|utc|gmt|[+-]\d\d(:?\d\d)?)(\[.*\])? *"
_ZONE_NAME = r"(Z|[+-]\d\d:?\d\d)\[[\w/+:-]+\]$"
_SENTINELS = 200 * 365 * DAY
"""A later time stands for never, and no zone has rules for it."""

log = logging.getLogger(__name__)


def dates(column: Column) -> Floats:
    """Milliseconds since 1970; NaN where a cell is empty or holds no date."""
    # Java writes the zone's name after the offset, which says it all.
    column = replace(column, cells=pc.replace_substring_regex(column.text(), _ZONE_NAME, r"\1"))
    values = _as_written(column)
    if not column.sheet.spelling.time_zone:
        return values
    zoned = matches(column.text(), _WITH_ZONE)
    return np.where(zoned, values, localised(column, np.where(zoned, np.nan, values)))


def are_local(column: Column) -> bool:
    """Whether these are dates and times of which some have no offset."""
    if pa.types.is_timestamp(column.cells.type):
        return not column.cells.type.tz
    text = column.sample(1000).text()
    return bool((matches(text, DATE_OR_TIME) & ~matches(text, _WITH_ZONE)).any())


def localised(column: Column, on_the_clock: Floats) -> Floats:
    """Convert local times in the stated time zone to UTC."""
    if not (zone := column.sheet.spelling.time_zone):
        return on_the_clock
    in_reach = on_the_clock < _SENTINELS
    shown = pd.DatetimeIndex(np.where(in_reach, on_the_clock, np.nan).astype("datetime64[ms]"))
    first, second = (
        milliseconds(pa.array(shown.tz_localize(zone, np.full(len(shown), summer), nonexistent="NaT")))
        for summer in (True, False)
    )
    column.refuse(
        np.isnan(first) & in_reach,
        f"never was in {zone}, whose clocks skipped it. Name the right zone with --time-zone.",
    )
    if (twice := np.abs(second - first) > 0).any():
        log.warning(
            "%s: this time came twice, as the clocks went back. All %d such times are read as the first.",
            column.place(int(twice.argmax())),
            twice.sum(),
        )
    return np.where(in_reach, np.minimum(first, second), on_the_clock)


def _as_written(column: Column) -> Floats:
    """As if the times without an offset were UTC."""
    text = column.text()
    for zone in (None, "UTC"):
        if (timestamps := try_cast(text, pa.timestamp("ns", zone))) is not None:
            return milliseconds(timestamps)

    written, places = distinct(text)
    days = _DAYS + _order_of_day_and_month(column, written)
    written = unpacked(written, column.sheet.spelling.date_order)

    # Many rows share a day, or a time of day.
    @cache
    def day(text: str) -> float:
        return _parse(" ".join(re.split(r"[-/., ]+", text)), days)

    @cache
    def clock(text: str) -> float:
        text = re.sub(r"(UTC|GMT)$", "Z", text.upper().replace(" ", ""))
        text = re.sub(r"[.,](\d{1,3})\d*", r".\1", re.sub(r"([+-]\d\d)$", r"\1:00", text))
        return _parse(f"1970 {text}", [f"%Y {layout}" for layout in _CLOCKS])

    parts = (_DAY_AND_CLOCK.fullmatch((cell or "").strip()) for cell in written.to_pylist())
    return np.array([day(part[1]) + clock(part[2] or "0:00") if part else np.nan for part in parts])[places]


def milliseconds(timestamps: pa.Array) -> Floats:
    """Arrow's timestamps, of any unit, rounded down; NaN where null."""
    moments = timestamps.to_numpy(zero_copy_only=False).astype("datetime64[ms]")
    return np.where(np.isnat(moments), np.nan, moments.astype(np.int64))


def _order_of_day_and_month(column: Column, written: pa.Array) -> tuple[str, ...]:
    """Unless it is stated, only a day above 12 tells 3 April from 4 March. With dots, the day is first."""
    if stated := column.sheet.spelling.date_order:
        return _STATED[stated]
    way_out = "Give the order of day, month and year with --date-order dmy, mdy or ymd."
    column.refuse(matches(column.text(), SHORT_YEAR), f"does not show which number is the year. {way_out}")
    if matches(written, rf"\d\d?[-/]{_ABOVE_TWELVE}[-/]\d{{4}}.*").any():
        return _MONTH_FIRST
    if not matches(written, rf"{_ABOVE_TWELVE}[-/]\d\d?[-/]\d{{4}}.*").any():
        column.refuse(matches(column.text(), _YEAR_LAST), f"may have the day or the month first. {way_out}")
    return _DAY_FIRST


def _parse(text: str, layouts: Sequence[str]) -> float:
    for layout in layouts:
        with suppress(ValueError):
            moment = datetime.strptime(text, layout)  # noqa: DTZ007 (the next line gives the zone)
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    return np.nan
