"""A rule and a list, as a file, the database and an announcement state them."""

import re
from datetime import date
from functools import lru_cache
from typing import Literal

from msgspec import Struct

from ...clock import DAY, EPOCH, LATEST
from ...errors import InputError
from ...models.data.normalisation import fold
from ...models.policy.actions import Then
from ..codecs.messages import LONGEST_ID
from ..redaction.card_numbers import mask
from ..redaction.security_codes import is_secret
from ..redaction.tokens import Tokens
from .fields import FEATURES, Field
from .language import Parsed, parse

LONGEST_NOTE = 500

_ROUNDED = re.compile(r"\d([.,]\d+)?[eE]\+\d\d")


class Rule(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A condition, and what to do with the payments that meet it. Its name is checked at once."""

    name: str
    when: str
    then: Then
    mode: Literal["live", "shadow"] = "live"
    until: date | None = None
    """The first day, in UTC, on which it no longer applies."""
    note: str = ""

    def __post_init__(self) -> None:
        require_name(self.name)
        if len(self.note) > LONGEST_NOTE or mask(self.note) != self.note:
            raise InputError(f"A note has at most {LONGEST_NOTE} characters, and no card number.")

    @property
    def parsed(self) -> Parsed:
        """Raises `RuleError`."""
        return parse(self.when)

    @property
    def ends_at(self) -> int:
        return LATEST if self.until is None else (self.until - EPOCH.date()).days * DAY


class ListDefinition(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """A named set of one field's values. With `then`, it decides by itself, and needs no rule."""

    name: str
    field: str
    then: Then | None = None

    def __post_init__(self) -> None:
        require_name(self.name)
        if not 0 < len(self.of.name) < 200 or not self.field.isprintable() or mask(self.field) != self.field:
            raise InputError("A list's field is card_id, merchant_id, or the name of a feature.")
        if self.of.is_number:
            raise InputError(f"A list holds ids or categories, and {self.of} is a number. Write a rule.")

    @property
    def of(self) -> Field:
        return _field_named(self.field)

    @property
    def rule(self) -> Rule | None:
        """The rule that `then` stands for."""
        name = f"{FEATURES}." * self.of.is_feature + '"' + self.of.name.replace('"', '""') + '"'
        return self.then and Rule(name=self.name, when=f"{name} IN list('{self.name}')", then=self.then)

    def stored(self, value: str, tokens: Tokens) -> str:
        """A value that a person gave, as the list holds it: a card number becomes its token."""
        if len(value := value.strip()) > LONGEST_ID or not value.isprintable():
            raise InputError(f"A list's value has at most {LONGEST_ID} characters, all printable.")
        if "+" in value and _ROUNDED.fullmatch(value):
            raise InputError("A spreadsheet has rounded this number. Export its column as text.")
        if is_secret((of := self.of).name, value):
            raise InputError(f"Dubio stores no security codes, so no list can hold values of {self.of}.")
        if not (of.is_id and of.name == "transaction_id"):
            value = (tokens.card if of.is_id and of.name == "card_id" else tokens.name)(value) or ""
        if not (compared := of.compared(value)):
            raise InputError(f'"{value}" stands for no value, and so cannot be on a list.')
        return compared


@lru_cache(256)  # an import asks for each of its values
def _field_named(written: str) -> Field:
    name = fold(written)
    return Field(name.removeprefix(f"{FEATURES}."), name.startswith(f"{FEATURES}."))


def require_name(name: str) -> None:
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name) or mask(name) != name:
        raise InputError(
            f"A name has up to 64 lower-case letters, digits, - and _, such as card-testing; "
            f'"{mask(name[:80])}" does not.'
        )


FRAUD_CARDS = ListDefinition(name="fraud-cards", field="card_id", then="decline")
"""The list that Dubio fills with the cards that have a standing fraud label."""
