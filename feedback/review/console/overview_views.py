"""The response models of the overview."""

from ....stream.codecs.messages import Settler
from ...labels.estimates import Estimates, Latency
from ...retraining.registry import Kind as ModelEventKind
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


class ModelEvent(View):
    """An entry in the model registry's history, such as a promotion or a rollback."""

    time: Moment
    kind: ModelEventKind
    version: str | None
    by: str
    why: str


class Overview(View):
    """The state of the system: backlog, traffic, estimated performance and models."""

    backlog: Backlog
    as_of: Moment | None = None
    """The ledger's event time. It and the figures from the ledger are null until that has been surveyed."""
    traffic: list[Traffic] = []  # noqa: RUF012
    traffic_by: str = "day"
    estimates: Estimates | None = None
    label_delay: dict[str, Latency] = {}  # noqa: RUF012
    """By source, in days."""
    drift: float | None = None
    champion: str | None
    models: list[ModelEvent]
    federation_rounds: list[ModelEvent]
