"""Dates and times written as text."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

import numpy as np
import pyarrow as pa

from ...models.arrays import Floats
from .sheet import Column, distinct, matches, try_cast

DATE_OR_TIME = (
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d"
    r"|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})"
    r"([T, ]+\d\d?:\d\d.*)?|\d\d?:\d\d(:\d\d.*)?"
)
"""What a column of dates or times looks like, whether or not they can be read."""

_DAYS = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y")
_DAY_FIRST = ("%d %m %Y",)
_MONTH_FIRST = ("%m %d %Y",)
_CLOCKS = tuple(
    f"{clock}{zone}"
    for zone in ("%z", "")
    for clock in ("%H:%M:%S", "%H:%M:%S.%f", "%H:%M", "%I:%M:%S%p", "%I:%M%p")
)
_DAY_AND_CLOCK = re.compile(r"(.*?)(?:[Tt, ]+(\d\d?:\d\d.*))?", re.DOTALL)
_YEAR_LAST = r"\d\d?[-/]\d\d?[-/]\d{4}.*"
_ABOVE_TWELVE = r"(1[3-9]|[23]\d)"


def dates(column: Column) -> Floats:
    """Milliseconds since 1970; NaN where a cell is empty or holds no date."""
    text = column.text()
    for zone in (None, "UTC"):
        if (timestamps := try_cast(text, pa.timestamp("ns", zone))) is not None:
            return milliseconds(timestamps)

    written, places = distinct(text)
    days = _DAYS + _order_of_day_and_month(column, written)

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
    """Only a day above 12 tells 3 April from 4 March. With dots, the day is always first."""
    if matches(written, rf"\d\d?[-/]{_ABOVE_TWELVE}[-/]\d{{4}}.*").any():
        return _MONTH_FIRST
    if not matches(written, rf"{_ABOVE_TWELVE}[-/]\d\d?[-/]\d{{4}}.*").any():
        column.refuse(
            matches(column.text(), _YEAR_LAST),
            "may have the day or the month first. Write dates with the year first, as in 2026-03-04.",
        )
    return _DAY_FIRST


def _parse(text: str, layouts: Sequence[str]) -> float:
    for layout in layouts:
        with suppress(ValueError):
            moment = datetime.strptime(text, layout)  # noqa: DTZ007 (the next line gives the zone)
            return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000)
    return np.nan
