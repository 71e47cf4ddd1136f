"""The response models of the overview."""

from datetime import date

from ....stream.codecs.messages import Settler
from ...labels.estimates import Estimates, Latency
from ...labels.money import Amounts, Stopper
from .model_views import ModelEvent
from .views import Moment, View


class Backlog(View):
    """The open cases by age, and those settled in the last 24 hours."""

    open_cases: int
    by_age: dict[str, int]
    oldest: Moment | None
    due_within_an_hour: int
    settled_in_a_day: dict[Settler, int]


class Traffic(View):
    """The decisions of one hour or day, by route."""

    start: Moment
    approved: int
    review: int
    declined: int
    challenge: int


class MoneyOverTime(View):
    """The live payments of the last 90 days by value, as they finally ended. Refunds are left out."""

    currency: str | None
    total: Amounts
    fraud_missed_expected: float | None
    """Once all reports have come; null while too few have."""
    by_day: dict[date, Amounts]
    """In UTC."""
    by_stopper: dict[Stopper, Amounts]
    """The payments that were stopped, by who first did so."""
    unconverted: int
    """How many payments are left out for being in another currency."""


class Overview(View):
    """The state of the system: backlog, traffic, money, estimated performance and models."""

    backlog: Backlog
    as_of: Moment | None = None
    """The ledger's event time. It and the figures from the ledger are null until that has been surveyed."""
    traffic: list[Traffic] = []  # noqa: RUF012
    traffic_by: str = "day"
    estimates: Estimates | None = None
    money: MoneyOverTime | None = None
    label_delay: dict[str, Latency] = {}  # noqa: RUF012
    """By source, in days."""
    drift: float | None = None
    champion: str | None
    models: list[ModelEvent]
    federation_rounds: list[ModelEvent]
