"""Times, numbers and ids as events spell them."""

import re
from contextlib import suppress
from datetime import UTC, datetime, tzinfo
from math import floor
from zoneinfo import ZoneInfo

import numpy as np

from ... import clock
from ...models.data.normalisation import NO_NUMBER_WORDS, fold, truth_value
from ..dead_letters.letter import Refusal
from ..redaction.card_numbers import is_card_number

_NUMBER = re.compile(r"\s*[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,2})?\s*")
_NAMED_ZONE = re.compile(r"(?P<time>[^\[]*)(?:\[(?P<zone>[\w/+-]{1,40})\])?")
_UTC = re.compile(r" ?(UTC|GMT)$")
_BEFORE_OFFSET = re.compile(r" (?=[+-][0-9:]+$)")
DAYS_BELOW = 100_000
"""A smaller number in a date counts days since 1970, as Debezium's and Kafka Connect's dates do."""
_PACKED_BELOW = 100_000_000
"""A smaller number is a date such as 20260219, and no Unix time."""


def number_in(text: str, *, may_be_truth: bool) -> float | str | None:
    """The number that a text spells, None if it says that there is none, and else the text.

    >>> [number_in(text, may_be_truth=True) for text in (" 040.50", "True", "N/A", "", "many")]
    [40.5, 1.0, None, None, 'many']
    """
    if _NUMBER.fullmatch(text):
        return float(text)
    if may_be_truth and (truth := truth_value(text)) is not None:
        return float(truth)
    return None if fold(text) in NO_NUMBER_WORDS else text


def milliseconds(moment: datetime, zone: tzinfo = UTC) -> int:
    """A message's time. `zone` is for one without an offset."""
    time = _since_1970(moment, zone)
    if not clock.EARLIEST <= time <= clock.LATEST:
        raise Refusal("invalid", "Expected a time in the years 1970 to 9999 - at `$.timestamp`")
    return time


def event_time(written: str | float, zone: tzinfo = UTC) -> int:
    """A date or a Unix time, in milliseconds.

    >>> [event_time(text) for text in ("1970-01-01T00:01Z[UTC]", "1970-01-01 01:01:00+01", "60")]
    [60000, 60000, 60000]
    """
    time = _moment(written, "timestamp") if isinstance(written, str) else written
    if isinstance(time, datetime):
        return milliseconds(time, zone)
    if not 0 <= time <= 1e19 or (time > 1e14 and is_card_number(f"{time:.0f}")):
        raise Refusal("invalid", "Expected a time in the years 1970 to 9999 - at `$.timestamp`")
    return int(clock.from_unix(np.array(time)))


def date_in(written: str | float | None, name: str, zone: tzinfo = UTC) -> float:
    """A feature that is a date, in milliseconds since 1970; NaN if it is missing."""
    if written is None or (isinstance(written, str) and fold(written) in NO_NUMBER_WORDS):
        return np.nan
    time = _moment(written, f"features.{name}") if isinstance(written, str) else written
    if isinstance(time, datetime):
        return _since_1970(time, zone)
    if abs(time) < DAYS_BELOW:
        return _since_1970(clock.as_datetime(round(time * clock.DAY)).replace(tzinfo=None), zone)
    if _PACKED_BELOW <= abs(time) <= 1e19:
        return float(np.copysign(clock.from_unix(np.array(abs(time))), time))
    if 0 < time < _PACKED_BELOW:
        with suppress(ValueError):
            return _since_1970(datetime.fromisoformat(f"{time:.0f}"), zone)
    raise Refusal("invalid", f"Expected a date, such as 2026-02-19 - at `$.features.{name}`")


def _moment(text: str, field: str) -> datetime | float:
    if text[4:5] == "-":  # or Python would take a number for a packed date
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            pass
    if _NUMBER.fullmatch(text):
        return float(text)
    if parts := _NAMED_ZONE.fullmatch(text.strip()):
        with suppress(ValueError, KeyError, OSError):
            moment = datetime.fromisoformat(_BEFORE_OFFSET.sub("", _UTC.sub("Z", parts["time"].upper())))
            is_local = parts["zone"] and not moment.tzinfo
            return moment.replace(tzinfo=ZoneInfo(parts["zone"])) if is_local else moment
    raise Refusal("invalid", f"Expected an RFC 3339 time or a Unix time - at `$.{field}`")


def _since_1970(moment: datetime, zone: tzinfo) -> int:
    # Half a microsecond makes up for decimals that binary floats hold a hair too low.
    return floor((moment if moment.tzinfo else moment.replace(tzinfo=zone)).timestamp() * 1000 + 5e-4)
