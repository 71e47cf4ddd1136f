"""Time as Dubio holds it: whole milliseconds since 1970, in UTC."""

import time
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .arrays import Floats, Ints

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR

EPOCH = datetime.fromtimestamp(0, UTC)
EARLIEST = 0
LATEST = 253_402_300_799_999
"""The years 1970 to 9999: what both Unix time and RFC 3339 can express."""

_UNITS_ABOVE, _MILLISECONDS_EACH = (1e11, 1e14, 1e17), np.array([1e3, 1, 1e-3, 1e-6])


def now() -> int:
    """The wall clock."""
    return time.time_ns() // 1_000_000


def from_unix(numbers: Floats) -> Floats:
    """Unix times as whole milliseconds. The caller checks their range.

    They are seconds, or milliseconds above 10¹¹, microseconds above 10¹⁴ and nanoseconds above 10¹⁷.

    >>> from_unix(np.array([1.001, 1772366400.25, 1772366400250, 1772366400250999])).tolist()
    [1001.0, 1772366400250.0, 1772366400250.0, 1772366400250.0]
    """
    milliseconds = numbers.clip(min=-1) * _MILLISECONDS_EACH[np.searchsorted(_UNITS_ABOVE, numbers)]
    # Half a microsecond makes up for decimals that binary floats hold a hair too low.
    whole: Floats = np.floor(milliseconds + 5e-4)
    return whole


def ages(times: Ints, dates: Floats) -> Floats:
    """The days from each date to its payment's time, as float32; NaN where there is no date."""
    return ((times - dates) / DAY).astype(np.float32)


def spelled(times: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """A column of times as RFC 3339 text, with its nulls kept."""
    plain = times.cast(pa.int64()).cast(pa.timestamp("ms")).cast(pa.string())  # 2026-03-01 12:00:00.250
    return pc.binary_join_element_wise(pc.binary_replace_slice(plain, 10, 11, "T"), "Z", "")


def rfc3339(times: Ints) -> list[str]:
    """Times as messages and files spell them.

    >>> rfc3339(np.array([1772366400250]))
    ['2026-03-01T12:00:00.250Z']
    """
    texts: list[str] = np.datetime_as_string(times.astype("datetime64[ms]"), timezone="UTC").tolist()
    return texts


def stamp(time: int) -> str:
    return rfc3339(np.array([time]))[0]


def date_of(time: int) -> str:
    return as_datetime(time).date().isoformat()


def span(times: Ints) -> str:
    """From the first of some times to the last, for a reader.

    >>> span(np.array([1772366400250, 1772409540000]))
    '2026-03-01 12:00 to 2026-03-01 23:59 UTC'
    """
    return " to ".join(time[:16].replace("T", " ") for time in rfc3339(times[[0, -1]])) + " UTC"


def as_datetime(time: int) -> datetime:
    return EPOCH + timedelta(milliseconds=time)
