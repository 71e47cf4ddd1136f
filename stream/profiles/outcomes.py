"""Outcomes of any entity: what labels have said of its earlier payments.

The tables may hold what lies ahead, as those of a whole history do. A transaction reads only the days that
were closed, and the frauds that were known, at its own time.
"""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, SECOND
from ...compiled import Matrix, Out, Vector, compiled, subroutine
from ...models.data.profiles import MERCHANT, Statistic
from ..batches import Transactions
from .entities import keys_of
from .outcome_tables import BUCKET, EVERYONE, REPORT, count_days, count_reports
from .packing import Cells, bisect, span_of, unpack
from .profile import Readout, State, record_of, table_name

LONGEST_LABEL_DELAY = 180 * DAY
LONGEST_BACKLOG = 35
"""Days, as Kafka can hold them."""
SILENCE = 7
"""After so many days without any label, outcomes are unknown."""
PRIOR_RISK = 0.01
"""The risk of a value without payments. Clean payments bring it down, which a share of 0 cannot show."""

_FROM_REPORTS = "frauds", "known_frauds", "fraud_risk"
_MEASURES = record_of(
    *_FROM_REPORTS, "daily_payments", "fraud_share", "latest_fraud_share", "days_since_first_fraud"
)
_SECONDS_A_DAY = DAY // SECOND
_Days = Annotated[Vector[np.void], BUCKET]
_Reports = Annotated[Vector[np.void], REPORT]


class Outcomes:
    """Some statistics of one entity's labels, and the tables that the feedback service keeps for them."""

    def __init__(self, statistics: Sequence[Statistic], delay: int) -> None:
        self.statistics, self.entity, self.delay = statistics, statistics[0].entity, delay
        self._readout = Readout(_MEASURES, statistics, SILENCE * _SECONDS_A_DAY)
        self._windows = self._readout.windows // _SECONDS_A_DAY
        self.remembered_days = int(self._windows[-1]) + LONGEST_BACKLOG
        self.days = "merchant" if self.entity == MERCHANT else table_name("days", self.entity)
        has_reports = any(one.measure in _FROM_REPORTS for one in statistics)
        self.reports = table_name("reports", self.entity) if has_reports else None

    @property
    def tables(self) -> list[str]:
        return [self.days, self.reports] if self.reports else [self.days]

    def count(
        self, batch: Transactions, labels: Floats, label_times: Floats, *, merged: bool = False
    ) -> State:
        """The tables of a whole history. A label of no stated time is known after the delay.

        If `merged`, a value's reports are bounded, and are exact only for payments after the history.
        """
        keys = keys_of(batch, self.entity)
        in_time = closing_labels(batch.times, labels, label_times, self.delay)
        state = {self.days: count_days(batch.times, keys, batch.amounts, in_time)}
        if self.reports:
            frauds = (labels == 1) & (batch.amounts >= 0)
            known_at = np.where(np.isnan(label_times), batch.times + self.delay, label_times)
            known_at = np.maximum(known_at, batch.times)[frauds].astype(np.int64)
            state[self.reports] = count_reports(known_at, keys.take(frauds), merged=merged)
        return state

    def read(self, batch: Transactions, state: State) -> tuple[list[Floats], Bools]:
        """Each statistic for each row, and the rows whose outcomes are unknown for want of labels.

        A statistic is NaN without a value of the entity, and where its window has no label of anyone's.
        """
        names, places = keys_of(batch, self.entity)
        keys = [EVERYONE, *names]
        days = unpack(state.get(self.days, {}), keys, BUCKET)
        reports = unpack(state.get(self.reports, {}) if self.reports else {}, keys, REPORT)
        return self.measure(days, reports, places, batch.times)

    def measure(self, days: Cells, reports: Cells, places: Ints, times: Ints) -> tuple[list[Floats], Bools]:
        """As `read`, from the records of `EVERYONE` and then of each value."""
        found, unknown = self._readout.blank(len(times)), np.zeros(len(times), bool)
        _read(*days, *reports, places, times, self.delay, self._windows, found, unknown)
        return self._readout.columns(found), unknown


def closing_labels(times: Ints, labels: Floats, label_times: Floats, delay: int) -> Floats:
    """Those that were known when their payment's day closed."""
    return np.where(label_times > (times // DAY + 1) * DAY + delay, np.nan, labels)


def is_of_outcomes(table: str) -> bool:
    return table.partition(".")[0] in ("merchant", "days", "reports", "shared")


@compiled
def _read(
    day_owners: Vector[np.int64],
    days: _Days,
    report_owners: Vector[np.int64],
    reports: _Reports,
    places: Vector[np.int64],
    times: Vector[np.int64],
    delay: int,
    windows: Vector[np.int64],
    found: Out[Annotated[Matrix[np.void], _MEASURES]],
    unknown: Out[Vector[np.bool_]],
) -> None:
    """Everyone is owner 0, and a row's value is the owner after its place."""
    dates, seconds = days["day"], reports["second"]
    all_days, all_reports = span_of(day_owners, 0), span_of(report_owners, 0)
    for row, place in enumerate(places):
        if place < 0:
            continue
        own_days, own_reports = span_of(day_owners, place + 1), span_of(report_owners, place + 1)
        first_open, now = (times[row] - delay) // DAY, times[row] // SECOND
        for at, window in enumerate(windows):
            closed = first_open - window, first_open
            known = (times[row] // DAY - window) * _SECONDS_A_DAY, now + 1
            reported = 0
            for report in range(*_within(seconds, own_reports, known)):
                reported += reports[report]["frauds"]

            start, end = _within(dates, all_days, closed)
            first, last = _within(seconds, all_reports, known)
            if start < end or first < last:
                first, last = _within(dates, own_days, closed)
                _measure(days[first:last], end - start, reported, first_open, found[row, at])
            elif window == SILENCE:
                unknown[row] = True


@subroutine
def _within(ordered: Any, among: tuple[int, int], period: tuple[int, int]) -> tuple[int, int]:
    start = bisect(ordered, among[0], among[1], period[0])
    return start, bisect(ordered, start, among[1], period[1])


@subroutine
def _measure(days: _Days, labelled_days: int, reported: int, first_open: int, found: Any) -> None:
    """From a value's days in one window, and the number of days in it with a label of anyone's."""
    payments, settled, since_first_fraud, latest_share = 0, 0, 0, 0.0
    for day in days:
        if day["frauds"] and not settled:
            since_first_fraud = first_open - day["day"]
        payments, settled = payments + day["payments"], settled + day["frauds"]
        # A small merchant's last week may be empty. Its latest payments tell if a breach goes on.
        latest_share = day["frauds"] / max(day["payments"], 1)

    # Only the days have the declines that are taken for fraud, and only the reports the late labels.
    frauds = max(settled, reported)
    found["frauds"], found["known_frauds"] = frauds, reported
    found["fraud_risk"] = (frauds + PRIOR_RISK) / (max(payments, frauds) + 1)
    if labelled_days:
        found["daily_payments"], found["fraud_share"] = payments / labelled_days, settled / max(payments, 1)
        found["latest_fraud_share"], found["days_since_first_fraud"] = latest_share, since_first_fraud
