"""All that one version states, as a value: editing it, comparing two, and merging concurrent changes."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Self

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from ...errors import InputError
from ...stream.rules.definitions import ListDefinition, Rule
from ...stream.rules.syntax import suggestion
from ..review.errors import ConflictError, MissingError

FORMAT = 1

Item = Rule | ListDefinition


class Difference(NamedTuple):
    """One rule, or one list's action, in two rulebooks."""

    name: str
    before: Item | None
    after: Item | None

    @property
    def kind(self) -> Literal["added", "changed", "deleted"]:
        return "deleted" if not self.after else "changed" if self.before else "added"

    @property
    def affects_decisions(self) -> bool:
        return _effect(self.before) != _effect(self.after)

    def __str__(self) -> str:
        if isinstance(self.after, ListDefinition):
            return f"made the list {self.name} {self.after.then}"
        if isinstance(self.before, ListDefinition) and not self.after:
            return f"stopped the list {self.name} from deciding"
        return f"{self.kind} {self.name}"


class Rulebook(Struct, frozen=True):
    """The rules, and the lists that decide by themselves. A list's entries have no versions."""

    rules: tuple[Rule, ...] = ()
    deciding: tuple[ListDefinition, ...] = ()
    filed: frozenset[str] = frozenset()
    """The names of those that stand as a file stated them, and so are a later file's to change."""

    @classmethod
    def of(cls, items: Iterable[Item], filed: Iterable[str] = ()) -> Self:
        stated = [one for one in items if one.then]
        rules = tuple(one for one in stated if isinstance(one, Rule))
        deciding = tuple(one for one in stated if isinstance(one, ListDefinition))
        return cls(rules, deciding, frozenset(filed) & {one.name for one in stated})

    @classmethod
    def decode(cls, stored: bytes) -> Self:
        fields = msgspec.json.decode(stored)
        if fields["format"] != FORMAT:
            raise InputError("The rules in the database were written by a later Dubio. Upgrade this one.")
        return msgspec.convert(fields, cls)

    def encode(self) -> bytes:
        return msgspec.json.encode({"format": FORMAT} | msgspec.to_builtins(self))

    @property
    def items(self) -> dict[str, Item]:
        return {one.name: one for one in self.deciding} | {one.name: one for one in self.rules}

    def rule(self, name: str) -> Rule:
        rules = {one.name: one for one in self.rules}
        if name not in rules:
            raise MissingError(f"There is no such rule.{suggestion(name, rules)}")
        return rules[name]

    def adding(self, rule: Rule) -> Self:
        if rule.name in self.items:
            raise ConflictError(f'There is already a rule or list called "{rule.name}". Choose another name.')
        return self.having(rule)

    def having(self, item: Item) -> Self:
        """With this in the place of its namesake, if there is one. A list without `then` stops deciding."""
        if (namesake := self.items.get(item.name)) == item:
            return self
        if namesake and type(namesake) is not type(item):
            raise ConflictError(f'A rule and a list cannot both be called "{item.name}".')
        return self.of((self.items | {item.name: item}).values(), self.filed - {item.name})

    def without(self, name: str) -> Self:
        rule = self.rule(name)
        return self.of((one for one in self.items.values() if one is not rule), self.filed)

    def differences(self, earlier: "Rulebook") -> list[Difference]:
        before, after = earlier.items, self.items
        every = (Difference(name, before.get(name), after.get(name)) for name in after | before)
        return [one for one in every if one.before != one.after]

    def rebased(self, base: "Rulebook", latest: "Rulebook") -> Self:
        """`latest`, with what this changed of `base`. Raises `ConflictError` if both changed one name."""
        if base == latest:
            return self
        items, changes = dict[str, Item | None](latest.items), self.differences(base)
        for name, before, after in changes:
            if items.get(name) not in (before, after):
                raise ConflictError(f'Somebody has changed "{name}" meanwhile. Look at it, and start again.')
            items[name] = after
        touched = {one.name for one in changes}
        return self.of(filter(None, items.values()), (latest.filed - touched) | (self.filed & touched))

    def applying(self, stated: Iterable[Item], *, overwrite: bool = False) -> Self:
        """As a file states it. What was written in the console stays, unless it is to be overwritten."""
        own = {one.name: one for one in stated}
        others = (
            {} if overwrite else {name: one for name, one in self.items.items() if name not in self.filed}
        )
        if clashes := [name for name, one in others.items() if own.get(name, one) != one]:
            raise ConflictError(
                f"The file would undo what was written in the console: {', '.join(clashes)}. "
                "Copy that from `dubio rules list`, or give --overwrite."
            )
        return self.of((own | others).values(), own)


def _effect(item: Item | None) -> Item | None:
    if isinstance(item, Rule):
        return replace(item, note="") if item.mode == "live" else None
    return item
