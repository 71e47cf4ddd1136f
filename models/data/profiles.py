"""Profiles declared as data: which statistic Dubio keeps of which entity, over which window.

An entity is one or more columns, such as a device, or a card's issuer with its region. A bundle lists its
statistics, and `stream/profiles` computes them.
"""

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from ...errors import InputError
from .roles import Roles

Entity = tuple[str, ...]
"""Names of features, or `card_id` and `merchant_id`."""

CARD: Entity = ("card_id",)
MERCHANT: Entity = ("merchant_id",)

USUAL_WINDOW, LONGEST_WINDOW = "30d", "90d"
_SECONDS = {"m": 60, "h": 3600, "d": 86_400}
_LABELS = {CARD: "card", MERCHANT: "merchant"}


class Source(Enum):
    """What a measure is computed from."""

    TRAFFIC = auto()
    CARD = auto()
    """Each single payment, which only a card remembers."""
    UNIQUES = auto()
    TRAVEL = auto()
    OUTCOMES = auto()


class Measure(NamedTuple):
    """One kind of statistic."""

    source: Source
    has_window: bool = True
    """If not, it looks back `USUAL_WINDOW`."""
    columns: int = 0
    """How many it reads besides those of its entity."""


MEASURES = {
    "count": Measure(Source.TRAFFIC),
    "total_amount": Measure(Source.TRAFFIC),
    "mean_amount": Measure(Source.TRAFFIC),
    "amount_spread": Measure(Source.TRAFFIC),
    "amount_over_usual": Measure(Source.TRAFFIC, has_window=False),
    "seconds_since_last": Measure(Source.TRAFFIC, has_window=False),
    "seconds_since_first": Measure(Source.TRAFFIC),
    "merchant_is_new": Measure(Source.CARD, has_window=False),
    "uniques": Measure(Source.UNIQUES, columns=1),
    "km_from_last": Measure(Source.TRAVEL, has_window=False, columns=2),
    "kmh_from_last": Measure(Source.TRAVEL, has_window=False, columns=2),
    "frauds": Measure(Source.OUTCOMES),
    "known_frauds": Measure(Source.OUTCOMES),
    "fraud_risk": Measure(Source.OUTCOMES),
    "daily_payments": Measure(Source.OUTCOMES),
    "fraud_share": Measure(Source.OUTCOMES),
    "latest_fraud_share": Measure(Source.OUTCOMES, has_window=False),
    "days_since_first_fraud": Measure(Source.OUTCOMES, has_window=False),
}
SHARED = "shared_"
"""Starts the name of a measure that is taken of a federation's daily sums, and not of one bank's labels."""
MEASURES |= {
    SHARED + name: MEASURES[name]
    for name in ("frauds", "daily_payments", "fraud_share", "latest_fraud_share", "days_since_first_fraud")
}


@dataclass(frozen=True)
class Statistic:
    """One feature of a profile.

    >>> Statistic(("ip",), "uniques", "1h", of=CARD).name, Statistic(CARD, "seconds_since_last").name
    ('ip_uniques_card_id_1h', 'card_seconds_since_last')
    """

    entity: Entity
    measure: str
    window: str = USUAL_WINDOW
    of: tuple[str, ...] = ()
    """The column whose distinct values are counted, or those of latitude and longitude."""

    def __post_init__(self) -> None:
        if fault := self._fault():
            raise InputError(f"This Dubio does not know the profile {self}: {fault}. Upgrade Dubio.")

    @cached_property
    def name(self) -> str:
        window = [self.window] * MEASURES[self.measure].has_window
        return "_".join([label(self.entity), self.measure, *self.of[:1], *window])

    @property
    def source(self) -> Source:
        return MEASURES[self.measure].source

    @property
    def is_shared(self) -> bool:
        return self.measure.startswith(SHARED)

    @property
    def seconds(self) -> int:
        return seconds_in(self.window)

    def _fault(self) -> str | None:
        if not (measure := MEASURES.get(self.measure)):
            return "it has no such measure"
        if not self.entity or len(self.of) != measure.columns:
            return "its columns do not fit its measure"
        units = "d" if measure.source is Source.OUTCOMES else "mhd"
        if not re.fullmatch(rf"[1-9]\d{{0,5}}[{units}]", self.window):
            return "its window cannot be read"
        if self.seconds > seconds_in(LONGEST_WINDOW) or (
            not measure.has_window and self.window != USUAL_WINDOW
        ):
            return "its window does not fit its measure"
        return "only cards have it" if measure.source is Source.CARD and self.entity != CARD else None


@dataclass(frozen=True)
class Counter(Statistic):
    """A statistic that a rule reads. Its columns may be features that the model does not read."""


def label(entity: Entity) -> str:
    return _LABELS.get(entity) or "+".join(entity)


def seconds_in(window: str) -> int:
    return int(window[:-1]) * _SECONDS[window[-1]]


def over(entity: Entity, measure: str, windows: str = USUAL_WINDOW, *of: str) -> tuple[Statistic, ...]:
    """One measure over several windows, which are separated by spaces."""
    return tuple(Statistic(entity, measure, window, of) for window in windows.split())


OF_CARDS = (
    *over(CARD, "count", "1h 1d 7d 30d"),
    *over(CARD, "mean_amount", "1h 1d 7d 30d"),
    *(Statistic(CARD, name) for name in ("seconds_since_last", "amount_over_usual", "merchant_is_new")),
)


def of_closed_days(entity: Entity, prefix: str = "") -> tuple[Statistic, ...]:
    """The outcomes that daily counts tell: a bank's own, or with the prefix `SHARED` a federation's."""
    return (
        *over(entity, f"{prefix}daily_payments", "1d 7d 30d"),
        *over(entity, f"{prefix}fraud_share", "1d 7d 30d"),
        *(Statistic(entity, prefix + name) for name in ("latest_fraud_share", "days_since_first_fraud")),
    )


OF_MERCHANTS = of_closed_days(MERCHANT)
BUILT_IN = {statistic.name: statistic for statistic in (*OF_CARDS, *OF_MERCHANTS)}
"""What every model with cards or merchants has. Bundles before format 6 list only these, and by name."""


def usual_statistics(roles: Roles) -> tuple[Statistic, ...]:
    """Those that a new model has of its cards and merchants, whatever the search finds."""
    of_merchants = (*OF_MERCHANTS, Statistic(MERCHANT, "frauds", "7d"))
    return OF_CARDS * bool(roles.card) + of_merchants * bool(roles.merchant)
