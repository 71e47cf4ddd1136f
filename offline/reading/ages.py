"""Dates beside a payment's own time, such as a sign-up, which become features as ages."""

from collections.abc import Sequence

import numpy as np

from ...arrays import Bools, Floats
from ...clock import DAY, HOUR, MINUTE, SECOND
from ...errors import InputError
from ...stream.codecs.values import DAYS_BELOW
from .dates import localised
from .sheet import Column, Sheet, matches
from .times import times

_STRAY_SHARE = 0.01
"""Of the dates. So many may follow their payment by mistake."""
_NEARLY_ALL = 0.9
_FARTHEST_ZONE, _ZONE_STEP = 14 * HOUR, 15 * MINUTE
_YOUNGEST_CARDHOLDER = 13 * 365 * DAY


def feature_dates(column: Column) -> Floats:
    """Milliseconds since 1970; NaN where a cell is empty. As in a message, a small number counts days."""
    dates = times(column, None, None)
    if (early := dates < DAYS_BELOW * SECOND).any():
        are_days = early & matches(column.text(), r"[\d.]+")
        return np.where(are_days, localised(column, np.where(are_days, dates / SECOND * DAY, np.nan)), dates)
    return dates


def why_no_age(sheets: Sequence[Sheet], name: str, payment_times: Floats, *, is_asked: bool) -> str | None:
    """Why a column of dates cannot be a feature; None if it can. `payment_times` are in the files' order."""
    try:
        dates = np.concatenate([feature_dates(sheet[name]) for sheet in sheets])
    except InputError as error:
        return f"it cannot be read as dates: {str(error).removesuffix('.')}"
    stated = ~np.isnan(dates)
    dates, gaps = dates[stated], (payment_times - dates)[stated]
    if not stated.any():
        return "no row has a value"
    if _repeats(dates, gaps).mean() >= _NEARLY_ALL:
        return "it repeats the payment's time"
    if (later := (gaps < 0).mean()) > _STRAY_SHARE:
        return f"{later:.0%} of its dates follow their payment, and so are not known when it is decided"
    if gaps.min() > _YOUNGEST_CARDHOLDER and not is_asked:
        return "it looks like a date of birth, which must not decide unless you name it in --include"
    return None


def _repeats(dates: Floats, gaps: Floats) -> Bools:
    """Which dates are their payment's own time or day, in any time zone."""
    off_a_zone = np.abs(gaps - np.round(gaps / _ZONE_STEP) * _ZONE_STEP)
    same_time = (np.abs(gaps) <= _FARTHEST_ZONE) & (off_a_zone < MINUTE)
    are_midnights = len(np.unique(dates % DAY)) <= 2  # of winter and of summer
    same_day = are_midnights & (gaps >= -_FARTHEST_ZONE) & (gaps < DAY + _FARTHEST_ZONE)
    return np.logical_or(same_time, same_day)
