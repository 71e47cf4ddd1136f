"""Each measure as a slow loop that forgets nothing, in a method of its name."""

from functools import cache
from math import acos, cos, isnan, log1p, nan, radians, sin, sqrt
from statistics import fmean

from dubio.clock import DAY, HOUR, MINUTE
from tests.stream.profiles.streams import DELAY

OF_A_CARD = {
    "count",
    "total_amount",
    "mean_amount",
    "seconds_since_last",
    "amount_over_usual",
    "merchant_is_new",
}


@cache
def value_of(row, entity):
    def part(name):
        value = getattr(row, name)
        if isinstance(value, str):
            return value.strip().lower() or None
        return None if value is None or isnan(value) else value

    parts = tuple(map(part, entity))
    return None if parts[0] is None else parts


def expected(statistic, rows, places):
    """The statistic of the rows at these places."""
    values, everyone = [value_of(row, statistic.entity) for row in rows], [r for r in rows if r.amount >= 0]
    for place in places:
        row, value, is_outcome = rows[place], values[place], statistic.measure in OF_OUTCOMES
        pairs = zip(rows if is_outcome else rows[:place], values, strict=False)
        own = [other for other, theirs in pairs if theirs == value and other.amount >= 0]
        seen = Outcomes(statistic, row, own, everyone, rows) if is_outcome else Traffic(statistic, row, own)
        yield nan if value is None else getattr(seen, statistic.measure)()


class Traffic:
    """What a row sees of the payments of its value that arrived before it."""

    def __init__(self, statistic, row, earlier):
        self._row, self._earlier, self._of = row, earlier, statistic.of
        self._window = window = statistic.seconds * 1000
        if statistic.entity == ("card_id",) and statistic.measure in OF_A_CARD and window <= 30 * DAY:
            self._tick, start = 1, row.time - window + 1
        else:
            widths = (7 * DAY, DAY), (DAY, HOUR), (HOUR, 5 * MINUTE), (0, MINUTE)
            width = next(width for least, width in widths if window >= least)
            self._tick, start = 1000, (row.time - window) // width * width
        self._seen = [one for one in earlier if one.time >= start and self._age(one) >= 0]
        self._amounts = [one.amount for one in self._seen if one.priced]

    def count(self):
        return len(self._seen)

    def total_amount(self):
        return sum(self._amounts)

    def mean_amount(self):
        return fmean(self._amounts) if self._amounts else nan

    def amount_spread(self):
        logs = [log1p(amount) for amount in self._amounts]
        mean = fmean(logs or [nan])
        return sqrt(fmean([(log - mean) ** 2 for log in logs] or [nan]))

    def amount_over_usual(self):
        return self._row.amount / (self.mean_amount() or nan) if self._row.priced else nan

    def seconds_since_last(self):
        return min(map(self._age, self._seen), default=nan)

    def seconds_since_first(self):
        return max(map(self._age, self._seen), default=nan)

    def merchant_is_new(self):
        merchant = self._row.merchant_id
        return nan if merchant is None else all(one.merchant_id != merchant for one in self._seen)

    def uniques(self):
        """A member counts at its latest sighting."""
        ages = {}
        for one in self._earlier:
            if member := value_of(one, self._of):
                ages[member] = min(self._age(one), ages.get(member, float("inf")))
        return min(256, sum(0 <= age * 1000 < self._window for age in ages.values()))

    def km_from_last(self):
        return self._trip()[0]

    def kmh_from_last(self):
        kilometres, milliseconds = self._trip()
        return kilometres / max(milliseconds, MINUTE) * HOUR

    def _age(self, one):
        return (self._row.time // self._tick - one.time // self._tick) * self._tick / 1000

    def _trip(self):
        def is_placed(one):
            return abs(one.latitude) <= 90 and (one.latitude, one.longitude) != (0, 0)

        here, there = self._row, next(filter(is_placed, reversed(self._earlier)), None)
        if not there or not is_placed(here) or abs(here.time - there.time) > self._window:
            return nan, nan
        a, b, apart = map(radians, (here.latitude, there.latitude, here.longitude - there.longitude))
        angle = acos(min(sin(a) * sin(b) + cos(a) * cos(b) * cos(apart), 1))
        return 6371.0088 * angle, abs(here.time - there.time)


class Outcomes:
    """What a row knows of the labels of its value's payments, and of everyone's."""

    def __init__(self, statistic, row, own, everyone, with_refunds):
        span, self._today = statistic.seconds // 86_400, (row.time - DELAY) // DAY
        labelled = {one.time // DAY for one in with_refunds if not isnan(_closing_label(one))}
        self._days = (
            {one.time // DAY for one in everyone} & labelled & {*range(self._today - span, self._today)}
        )
        self._closed = [one for one in own if one.time // DAY in self._days]
        self._settled = [one for one in self._closed if _closing_label(one) == 1]

        def reports(payments):
            start, now = (row.time // DAY - span) * 86_400, row.time // 1000
            return sum(one.label == 1 and start <= _known_at(one) // 1000 + 1 <= now for one in payments)

        self._frauds = max(len(self._settled), reports(own)) if self._days or reports(everyone) else nan
        self._reported = nan if isnan(self._frauds) else reports(own)

    def frauds(self):
        return self._frauds

    def known_frauds(self):
        return self._reported

    def fraud_risk(self):
        return (self._frauds + 0.01) / (max(len(self._closed), self._frauds) + 1)

    def daily_payments(self):
        return len(self._closed) / (len(self._days) or nan)

    def fraud_share(self):
        return len(self._settled) / max(len(self._closed), 1) if self._days else nan

    def latest_fraud_share(self):
        day = max((one.time // DAY for one in self._closed), default=None)
        frauds = [_closing_label(one) == 1 for one in self._closed if one.time // DAY == day]
        return fmean(frauds or [0]) if self._days else nan

    def days_since_first_fraud(self):
        ages = (self._today - one.time // DAY for one in self._settled)
        return max(ages, default=0) if self._days else nan


OF_OUTCOMES = {name for name in vars(Outcomes) if not name.startswith("_")}


def _closing_label(one):
    return nan if one.label_time > (one.time // DAY + 1) * DAY + DELAY else one.label


def _known_at(one):
    return one.time + DELAY if isnan(one.label_time) else max(one.label_time, one.time)
