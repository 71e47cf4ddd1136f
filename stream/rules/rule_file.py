"""A file of rules and lists, in TOML."""

import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import msgspec

from ...errors import InputError
from ..redaction.card_numbers import mask
from ..redaction.tokens import Tokens
from .checks import Names, check_all, check_limits, naming
from .definitions import FRAUD_CARDS, ListDefinition, Rule
from .language import parse
from .lists import Members
from .ruleset import RuleSet
from .syntax import suggestion
from .value_file import read_text, read_values

LARGEST_FILE = 2**20

_T = TypeVar("_T", Rule, ListDefinition)


class RuleFile(NamedTuple):
    """What a file states. Its conditions can be parsed, and `ruleset` checks that their names exist."""

    path: Path
    rules: list[Rule]
    lists: dict[ListDefinition, list[str]]
    """With their values as they were written."""

    @property
    def fields(self) -> set[str]:
        """The names that its rules and lists read."""
        named = (field for rule in self.rules for field in rule.parsed.fields)
        return {field.name for field in (*named, *(one.of for one in self.lists))}

    def ruleset(self, names: Names, tokens: Tokens) -> RuleSet:
        lists = {}
        with _within(self.path):
            check_all(self.rules, self.lists, names)
            for definition, values in self.lists.items():
                with naming(definition):
                    lists[definition] = Members().plus([definition.stored(one, tokens) for one in values])
        rules = RuleSet(self.rules, lists)
        if any(lookup.list == FRAUD_CARDS.name for lookup in rules.lookups):
            return RuleSet(lists={FRAUD_CARDS: Members()}).overridden_by(rules)
        return rules


def read_rule_file(path: Path) -> RuleFile:
    try:
        tables = tomllib.loads(read_text(path, LARGEST_FILE))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {mask(str(error))}.") from None
    for kind, stated in tables.items():
        if (
            kind not in ("rule", "list")
            or not isinstance(stated, list)
            or not all(type(t) is dict for t in stated)
        ):
            raise InputError(f'{path} holds "{mask(kind)}". Start each rule with [[rule]], or [[list]].')
    rules = [_read(Rule, table, path, place) for place, table in enumerate(tables.get("rule", ()), 1)]
    lists = [_list(table, path, place) for place, table in enumerate(tables.get("list", ()), 1)]
    with _within(path):
        check_limits(rules, [definition for definition, _ in lists])
        for rule in rules:
            with naming(rule):
                parse(rule.when)
    return RuleFile(path, rules, dict(lists))


def _list(table: dict[str, Any], path: Path, place: int) -> tuple[ListDefinition, list[str]]:
    values, file = table.pop("values", []), table.pop("file", None)
    definition = _read(ListDefinition, table, path, place)
    if (
        not isinstance(values, list)
        or not {*map(type, values)} <= {str, int}
        or not isinstance(file, str | None)
    ):
        raise InputError(
            f'{path}: List "{definition.name}": write values = ["a", "b"], or file = "values.txt".'
        )
    return definition, [*map(str, values), *(read_values(path.parent / file, definition.of) if file else ())]


def _read(kind: type[_T], table: dict[str, Any], path: Path, place: int) -> _T:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        what, keys = "Rule" if kind is Rule else "List", ["values", "file"] * (kind is not Rule)
        which = f'"{mask(table["name"][:80])}"' if isinstance(table.get("name"), str) else place
        known = [field.name for field in msgspec.structs.fields(kind)] + keys
        advice = "".join(suggestion(key, known) for key in table if key not in known)
        if "$.then" in str(error):
            advice = " It is approve, decline, challenge or review."
        raise InputError(f"{path}: {what} {which}: {mask(str(error)).rstrip('.')}.{advice}") from None


@contextmanager
def _within(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
