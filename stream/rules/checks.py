"""Checking rules against what a deployment or a history has, and against the limits of their cost."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Self

from ...errors import InputError
from ...models.bundle import Contract
from ...models.data.normalisation import fold
from ..profiles.engine import Profiles
from ..redaction.personal_data import may_be_personal
from .definitions import FRAUD_CARDS, ListDefinition, Rule
from .fields import NUMBERS, TEXTS, Field
from .syntax import RuleError, suggestion

MOST_RULES, MOST_LISTS, MOST_TABLES, MOST_TEXT = 500, 100, 16, 200_000
MISSPELT = 0.82
"""The likeness to a known name above which one that may yet be sent is taken for a mistake."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Names:
    """The features that rules may name, folded, and whether they may ask for a challenge."""

    derived: frozenset[str] = frozenset()
    features: frozenset[str] = frozenset()
    complete: bool = False
    """Whether `features` are all that are sent. A model alone cannot tell."""
    may_challenge: bool = False

    @classmethod
    def of(cls, contract: Contract, *, may_challenge: bool) -> Self:
        derived, features = (frozenset(map(fold, one)) for one in (contract.derived, contract.schema.names))
        features |= {fold(name) for name in contract.roles.ignore if not may_be_personal(name)}
        return cls(derived, features, may_challenge=may_challenge)

    def with_sent(self, features: Iterable[str]) -> Self:
        """With all the features that a ledger or a history holds."""
        return replace(self, features=self.features | set(map(fold, features)), complete=True)

    def fault(self, field: Field, *, is_key: bool = False) -> str | None:
        own = () if field.is_feature else (*TEXTS, *NUMBERS, *(() if is_key else self.derived))
        if field.name in (known := {*own, *self.features}):
            return None
        if is_key and field.name in self.derived:
            return "Payments are counted by card_id, merchant_id or a feature that is sent."
        if may_be_personal(field.name):
            return f'"{field}" is personal data, which Dubio does not keep. Send a keyed hash of it instead.'
        if self.complete:
            advice = suggestion(field.name, known) or " Text is written in single quotes."
            return f'No payment has a field or feature "{field}".{advice}'
        if not field.is_feature and (advice := suggestion(field.name, known, MISSPELT)):
            return f'The model knows no "{field}".{advice} If it is sent, write features.{field}.'
        _log.warning('The model knows no "%s". Rules find it only in payments that carry it.', field)
        return None


def check_rule(rule: Rule, lists: Collection[ListDefinition], names: Names) -> None:
    """Raises `RuleError` for a mistake in the condition, and else `InputError`."""
    _check_action(rule, names)
    parsed, by_name = rule.parsed, {one.name: one for one in (FRAUD_CARDS, *lists)}
    keys = {column for counter in parsed.counters for column in (*counter.entity, *counter.of)}
    for field, start in parsed.fields.items():
        if fault := names.fault(field, is_key=field.name in keys):
            raise RuleError(rule.when, start, fault)
    for lookup, start in parsed.lookups.items():
        if not (definition := by_name.get(lookup.list)):
            raise RuleError(rule.when, start, f"There is no such list.{suggestion(lookup.list, by_name)}")
        if definition.of != lookup.field and (definition.of.is_id or lookup.field.is_id):
            raise RuleError(
                rule.when, start, f"This list holds values of {definition.of}, not {lookup.field}."
            )


def check_list(definition: ListDefinition, names: Names) -> None:
    _check_action(definition, names)
    if fault := names.fault(definition.of):
        raise InputError(fault)


def check_limits(rules: Sequence[Rule], lists: Collection[ListDefinition]) -> None:
    """What holds for all of them together. Their conditions are parsed only if they are few enough."""
    if len(rules) > MOST_RULES or len(lists) > MOST_LISTS:
        raise InputError(f"There can be {MOST_RULES} rules and {MOST_LISTS} lists at most.")
    if sum(len((rule.when + rule.note).encode()) for rule in rules) > MOST_TEXT:
        raise InputError(f"All conditions and notes together have at most {MOST_TEXT:,} bytes.")
    names = Counter([*(one.name for one in rules), *(one.name for one in lists)])
    names[FRAUD_CARDS.name] += FRAUD_CARDS not in lists
    if twice := [name for name, times in names.items() if times > 1]:
        raise InputError(f'Two rules or lists are called "{twice[0]}". Each needs a name of its own.')


def check_counters(rules: Iterable[Rule]) -> None:
    profiles = Profiles(list({one: None for rule in rules for one in rule.parsed.counters}), label_delay=0)
    tables = [one for one in profiles.traffic if one != "card"]
    if len(tables) + len(profiles.outcomes) + len(profiles.shared) > MOST_TABLES:
        raise InputError(
            f"Rules can keep {MOST_TABLES} counters, besides a card's counts and totals over up to 30 days. "
            "Let some rules share a key and a window."
        )


def check_all(rules: Sequence[Rule], lists: Collection[ListDefinition], names: Names) -> None:
    """An error names its rule or list."""
    check_limits(rules, lists)
    for definition in lists:
        with naming(definition):
            check_list(definition, names)
    for rule in rules:
        with naming(rule):
            check_rule(rule, lists, names)
    check_counters(rules)


@contextmanager
def naming(one: Rule | ListDefinition) -> Iterator[None]:
    """Puts its name before the message of any error."""
    try:
        yield
    except InputError as error:
        kind, joint = (
            "Rule" if isinstance(one, Rule) else "List",
            "," if isinstance(error, RuleError) else ":",
        )
        raise InputError(f'{kind} "{one.name}"{joint} {error}') from error


def _check_action(asking: Rule | ListDefinition, names: Names) -> None:
    if asking.then == "challenge" and not names.may_challenge:
        raise InputError("A challenge needs step-up, which is off. Turn it on with --challenge.")
