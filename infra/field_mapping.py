"""Where the fields of Dubio's messages lie in a user's own events: the setting `--field NAME=PATH`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, Literal, Self

from ..errors import InputError
from ..models.data.normalisation import fold

FEATURES = "features"
TRANSACTION_FIELDS = (
    "transaction_id",
    "timestamp",
    "amount",
    "currency",
    "billing_amount",
    "billing_currency",
    "card_id",
    "merchant_id",
)
LABEL_FIELDS = ("transaction_id", "timestamp", "is_fraud", "source", "fraud_type")

Path = tuple[str, ...]
"""The keys that lead from an event's top to a value."""

_LABEL = "label."
_ROOT = "."


@dataclass(frozen=True)
class FieldMapping:
    """The paths and constants of one kind of message. A field that is not named keeps its usual place.

    >>> mapping = FieldMapping.of(["amount=total.value", "features=risk", "currency='EUR'"], "transaction")
    >>> mapping.path("amount"), mapping.feature_path("mcc"), mapping.path("card_id"), mapping.constants
    (('total', 'value'), ('risk', 'mcc'), ('card_id',), {'currency': 'EUR'})
    """

    paths: Mapping[str, Path] = field(default_factory=dict)
    constants: Mapping[str, str] = field(default_factory=dict)
    features: Mapping[str, Path] = field(default_factory=dict)
    """The features that have a path of their own, by their names as they were given."""

    @classmethod
    def of(cls, settings: Iterable[str], message: Literal["transaction", "label"]) -> Self:
        """From all the settings, of which those that start with `label.` are for labels."""
        given = dict(map(_parsed, settings))
        if message == "label":
            given = {name.removeprefix(_LABEL): it for name, it in given.items() if name.startswith(_LABEL)}
        else:
            given = {name: it for name, it in given.items() if not name.startswith(_LABEL)}
        paths = {name: it for name, it in given.items() if not isinstance(it, str)}
        return cls(
            {name: path for name, path in paths.items() if "." not in name},
            {name: it for name, it in given.items() if isinstance(it, str)},
            {name.partition(".")[2]: path for name, path in paths.items() if "." in name},
        )

    def __bool__(self) -> bool:
        return bool(self.paths or self.constants or self.features)

    def path(self, name: str) -> Path:
        return self.paths.get(name, (name,))

    def feature_path(self, name: str) -> Path:
        own = (path for given, path in self.features.items() if fold(given) == fold(name))
        return next(own, (*self.path(FEATURES), name))

    def value(self, event: object, name: str) -> Any:
        """A field of a decoded event; None if it is not there."""
        return self.constants[name] if name in self.constants else value_at(event, self.path(name))

    def transaction(self, event: object) -> dict[str, Any]:
        """A decoded event in the shape of the `transactions` message, with its values as they are."""
        group, place = value_at(event, self.path(FEATURES)), tuple(map(fold, self.path(FEATURES)))
        taken = [*map(self.path, TRANSACTION_FIELDS), *self.features.values()]
        taken_keys = {fold(path[-1]) for path in taken if tuple(map(fold, path[:-1])) == place}
        features = group if isinstance(group, dict) else {}
        features = {name: value for name, value in features.items() if fold(name) not in taken_keys}
        features |= {name: value_at(event, path) for name, path in self.features.items()}
        fields = {name: self.value(event, name) for name in TRANSACTION_FIELDS}
        return {name: value for name, value in fields.items() if value is not None} | {FEATURES: features}


def value_at(event: object, path: Path) -> Any:
    """Case and stray spaces in a key do not count. None if the path leads nowhere."""
    for wanted in path:
        if not isinstance(event, dict):
            return None
        key = wanted if wanted in event else next((key for key in event if fold(key) == fold(wanted)), None)
        event = event.get(key)
    return event


def _parsed(setting: str) -> tuple[str, Path | str]:
    """A field's name, and its path or its constant."""
    name, _, place = (part.strip() for part in setting.partition("="))
    names = [*TRANSACTION_FIELDS, FEATURES, *(_LABEL + one for one in LABEL_FIELDS)]
    is_feature = name.startswith(f"{FEATURES}.") and name != f"{FEATURES}."
    if name not in names and not is_feature:
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name, names, 1))
        raise InputError(
            f'--field takes NAME=PATH, and "{name}" names no field.{guess} '
            f"The names are {', '.join(names)} and features.NAME."
        )
    if len(place) > 2 and place[0] == place[-1] == "'":
        if name not in ("currency", "billing_currency", "label.is_fraud", "label.source", "label.fraud_type"):
            raise InputError(f"--field {name} needs a path, for it differs from one event to the next.")
        return name, place[1:-1]
    if name == FEATURES and place == _ROOT:
        return name, ()
    if not all(path := tuple(key.strip() for key in place.split("."))):
        raise InputError(
            f'--field {name} needs a path of dotted names, such as total.value; "{place}" is none.'
        )
    return name, path
