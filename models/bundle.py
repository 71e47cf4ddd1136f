"""The model bundle: all that scoring needs, as one value."""

import math
from collections.abc import Collection, Iterable
from dataclasses import astuple, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from ..errors import InputError
from .cascade.student import DistilledModel
from .data.features import Schema
from .data.normalisation import fold
from .data.profiles import BUILT_IN, CARD, MERCHANT, Counter, Statistic
from .data.roles import Roles
from .data.validation import Completeness, Frequencies, Novelty
from .ensemble.model import Model
from .fewshot.learner import Learner
from .policy.traffic import Traffic

PAYMENT_FEATURES = ("amount", "hour_of_day", "day_of_week")
"""The derived features that need no profile."""


@dataclass(frozen=True, kw_only=True)
class Contract:
    """A model's input contract: the features, currency and label delay that it expects."""

    roles: Roles
    schema: Schema
    """The features that a transaction carries."""
    derived: tuple[str, ...]
    """The features that Dubio computes. The model reads them after the schema's numeric ones."""
    currency: str | None
    """Of all amounts; `None` if training did not know it."""
    label_delay: int
    """Milliseconds after which a transaction's label is taken to be known."""
    card_key: str | None = None
    """The fingerprint of the key, if some of its categories are tokens of card numbers."""
    statistics: tuple[Statistic, ...] = ()
    """Those that are kept for it, whether or not it reads them. A bundle before format 6 declares none."""

    def __post_init__(self) -> None:
        columns = {*self.schema.names, *CARD * bool(self.roles.card), *MERCHANT * bool(self.roles.merchant)}
        known = {*PAYMENT_FEATURES, *(one.name for one in self.kept if columns >= {*one.entity, *one.of})}
        known |= {one.name for one in self.kept if isinstance(one, Counter)}
        names = *self.derived, *(one.name for one in self.statistics)
        if unknown := [name for name in names if name not in known]:
            raise InputError(f'This Dubio cannot derive the feature "{unknown[0]}". Upgrade Dubio.')

    def __hash__(self) -> int:
        """Caches look a contract up for every batch, so this reads little of it."""
        return hash(self.derived)

    @property
    def kept(self) -> tuple[Statistic, ...]:
        """The statistics whose tables are kept up to date."""
        return self.statistics or tuple(BUILT_IN[name] for name in self.derived if name in BUILT_IN)

    @property
    def profiled(self) -> tuple[Statistic, ...]:
        """The statistics behind `derived`."""
        return tuple(one for one in self.kept if one.name in self.derived)

    @cached_property
    def counters(self) -> tuple[Statistic, ...]:
        """The statistics that are kept for rules, and that are not among `derived`."""
        return tuple(
            one for one in self.statistics if isinstance(one, Counter) and one.name not in self.derived
        )

    def counting(self, counters: Iterable[Counter]) -> Self:
        """With these kept as well. One that the model reads anyway is not kept twice."""
        new = tuple(one for one in counters if fold(one.name) not in map(fold, self.derived))
        return replace(self, statistics=(*self.kept, *new)) if new else self

    def extended(self, statistics: Iterable[Statistic]) -> Self:
        """With those that it lacks as further inputs, after all its own."""
        if not (new := tuple(one for one in statistics if one.name not in self.derived)):
            return self
        names = (one.name for one in new)
        return replace(self, statistics=(*self.kept, *new), derived=(*self.derived, *names))

    def keeping(self, names: Collection[str]) -> Self:
        """Without these folded names among the ignored columns, so that a scorer keeps them for rules."""
        ignored = tuple(name for name in self.roles.ignore if fold(name) not in names)
        return replace(self, roles=replace(self.roles, ignore=ignored))

    def declaring(self, statistics: Iterable[Statistic]) -> Self:
        """With these in place of its own."""
        distinct = tuple(dict.fromkeys(statistics))
        return replace(self, statistics=distinct, derived=(*PAYMENT_FEATURES, *(s.name for s in distinct)))


@dataclass(frozen=True, kw_only=True)
class Origin:
    """A model's provenance: the recipe, rows and period that it was trained on."""

    recipe: str
    rows: int
    frauds: int
    first_time: int
    last_time: int
    epochs: int
    seen_until: int
    """Any row up to this time may have been learned from. Of later ones, only those with a verdict were."""
    last_label_time: int = 0
    """The latest that its history stated; 0 if it stated none."""
    known_at: int | None = None
    """For a retrained model, the time as of which its labels were taken."""
    parent: str | None = None
    """The version that it was retrained from."""


class EarlierFormat(NamedTuple):
    """The manifest of a bundle in an earlier format. Decisions name it by its hash, so a copy keeps it."""

    manifest: dict[str, Any]
    upgraded: dict[str, Any]
    """The same in today's format, by which a copy is told from a bundle that has been changed."""


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """A deployable model: the ensemble, its input contract and checks, few-shot learner and student."""

    model: Model
    contract: Contract
    completeness: Completeness
    novelty: Novelty
    origin: Origin
    usual: Traffic
    """How held-out rows were scored, until there is live traffic to go by."""
    frequencies: Frequencies | None = None
    learner: Learner | None = None
    distilled: DistilledModel | None = None
    """Distilled from this very `model`: whoever replaces that must distil anew."""
    version: str = ""
    """A hash of the content, given when the bundle is saved."""
    earlier: EarlierFormat | None = None
    """Set if it was read from an earlier format."""

    def require_sound(self) -> None:
        if not all(map(math.isfinite, astuple(self.model.calibration))):
            raise InputError(f"Model {self.version} gives no scores, and would approve all. Train it again.")
