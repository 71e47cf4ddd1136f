"""Outcomes of any entity: what labels have said of its earlier payments.

The tables may hold what lies ahead, as those of a whole history do. A transaction reads only the days that
were closed, and the frauds that were known, at its own time.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, SECOND
from ...models.data.profiles import MERCHANT, Statistic
from ..batches import Transactions
from .entities import keys_of
from .outcome_tables import BUCKET, REPORT, count_days, count_reports, with_everyone
from .packing import Keys, by_owner_and_time, unpack
from .profile import State, table_name

LONGEST_LABEL_DELAY = 180 * DAY
LONGEST_BACKLOG = 35
"""Days, as Kafka can hold them."""
SILENCE = 7
"""After so many days without any label, outcomes are unknown."""
PRIOR_RISK = 0.01
"""The risk of a value without payments. Clean payments bring it down, which a share of 0 cannot show."""

_FROM_REPORTS = "frauds", "known_frauds", "fraud_risk"


class Outcomes:
    """Some statistics of one entity's labels, and the tables that the feedback service keeps for them."""

    def __init__(self, statistics: Sequence[Statistic], delay: int) -> None:
        self.statistics, self.entity, self.delay = statistics, statistics[0].entity, delay
        self._windows = sorted({_days_in(one) for one in statistics} | {SILENCE})
        self.remembered_days = self._windows[-1] + LONGEST_BACKLOG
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
        too_late = label_times > (batch.times // DAY + 1) * DAY + self.delay
        state = {self.days: count_days(batch.times, keys, batch.amounts, np.where(too_late, np.nan, labels))}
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
        keys = with_everyone(keys_of(batch, self.entity))
        first_open = (batch.times - self.delay) // DAY
        since = (first_open - np.array(self._windows)[:, None]).clip(min=0)
        days = _Found.of(state.get(self.days, {}), keys, BUCKET, since, first_open.clip(min=0))
        payments, settled = days.sums("payments"), days.sums("frauds")
        frauds, heard = settled, days.of_everyone > 0
        if self.reports:
            since = (batch.times // DAY - np.array(self._windows)[:, None]).clip(min=0) * (DAY // SECOND)
            reports = _Found.of(state.get(self.reports, {}), keys, REPORT, since, batch.times // SECOND + 1)
            # Only the days have the declines that are taken for fraud, and only the reports the late labels.
            frauds, heard = np.maximum(settled, reports.sums("frauds")), heard | (reports.of_everyone > 0)

        def measure(name: str, at: int) -> Floats | Ints:
            match name:
                case "frauds":
                    values = frauds[at]
                case "known_frauds":
                    values = reports.sums("frauds")[at]
                case "fraud_risk":
                    values = (frauds[at] + PRIOR_RISK) / (np.maximum(payments[at], frauds[at]) + 1)
                case "daily_payments":
                    values = payments[at] / days.of_everyone[at].clip(min=1)
                case "fraud_share":
                    values = settled[at] / payments[at].clip(min=1)
                case "latest_fraud_share":
                    values = days.latest_fraud_share(at)
                case _:
                    values = days.since_first_fraud(at, first_open)
            return np.asarray(values)

        features, has_value = [], keys.places >= 0
        for statistic in self.statistics:
            at = self._windows.index(_days_in(statistic))
            known = heard[at] if statistic.measure in _FROM_REPORTS else days.of_everyone[at] > 0
            features.append(np.where(known & has_value, measure(statistic.measure, at), np.nan))
        return features, has_value & ~heard[self._windows.index(SILENCE)]


def is_of_outcomes(table: str) -> bool:
    return table.partition(".")[0] in ("merchant", "days", "reports")


class _Found(NamedTuple):
    """The records of one table that lie in each row's windows."""

    records: np.ndarray
    starts: Ints  # (windows, rows)
    ends: Ints  # (rows,)
    of_everyone: Ints  # (windows, rows): the number of records of all values together

    @classmethod
    def of(
        cls, table: Mapping[str, bytes], keys: Keys, layout: np.dtype, since: Ints, until: Ints
    ) -> "_Found":
        owners, records = unpack(table, keys.names, layout)
        cells = by_owner_and_time(owners, records[(layout.names or ())[0]].astype(np.int64))
        bounds = np.vstack([since, until])
        everyone = cells[: owners.searchsorted(1)].searchsorted(bounds)
        # In the order of the cells, which keeps the search in the cache.
        found, order = np.empty_like(bounds), keys.places.argsort()
        found[:, order] = cells.searchsorted(by_owner_and_time(keys.places, bounds)[:, order])
        return cls(records, found[:-1], found[-1], everyone[-1] - everyone[:-1])

    def sums(self, field: str) -> Ints:
        running = self._running(field)
        sums: Ints = running[self.ends] - running[self.starts]
        return sums

    def latest_fraud_share(self, window: int) -> Floats:
        """A small merchant's last week may be empty. Its latest payments tell if a breach goes on."""
        latest = self._replace(starts=np.maximum(self.starts[window], self.ends - 1))
        share: Floats = latest.sums("frauds") / latest.sums("payments").clip(min=1)
        return share

    def since_first_fraud(self, window: int, today: Ints) -> Ints:
        frauds = self._running("frauds")
        first = frauds.searchsorted(frauds[self.starts[window]], side="right") - 1
        return np.where(first < self.ends, today - np.append(self.records["day"], 0)[first], 0)

    def _running(self, field: str) -> Ints:
        running = np.zeros(len(self.records) + 1, np.int64)
        np.cumsum(self.records[field], out=running[1:])
        return running


def _days_in(statistic: Statistic) -> int:
    return statistic.seconds * SECOND // DAY
