"""All that scoring needs, as one value."""

from dataclasses import dataclass

from .familiarity import Completeness, Novelty
from .features import Schema
from .model import Model
from .roles import Roles


@dataclass(frozen=True, kw_only=True)
class Contract:
    """What a model expects of the transactions that it is given."""

    roles: Roles
    schema: Schema
    """The features that a transaction carries."""
    derived: tuple[str, ...]
    """The features that Dubio computes. The model reads them after the schema's numeric ones."""
    currency: str | None
    """Of all amounts; `None` if training did not know it."""
    label_delay: int
    """Milliseconds after which a transaction's label is taken to be known."""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """What a model was made from."""

    recipe: str
    rows: int
    frauds: int
    first_time: int
    last_time: int
    epochs: int


@dataclass(frozen=True, kw_only=True)
class Bundle:
    model: Model
    contract: Contract
    completeness: Completeness
    novelty: Novelty
    origin: Origin
    version: str = ""
    """A hash of the content, given when the bundle is saved."""
