"""All rules and lists in force, applied to a batch."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from ...arrays import Bools, Floats, Ints, Texts
from ...clock import LATEST
from ...models.policy.actions import ACTION_NAMES, NO_RULE
from ...models.reason_codes import ReasonCode
from .definitions import FRAUD_CARDS, ListDefinition, Rule
from .fields import Inputs, Lookup
from .lists import Members
from .screening import Screen

Lists = Mapping[ListDefinition, Members]


@dataclass(frozen=True)
class Ruling:
    """What the rules make of each row of a batch."""

    actions: Ints
    """An `Action`, or `NO_RULE`."""
    names: Texts
    """Of the rule or list that decides; None where the policy does."""
    hits: Texts
    """Lists of all that are true, in shadow or outranked too; None where none is."""
    listed: Mapping[Lookup, Floats] = field(default_factory=dict)

    @classmethod
    def none(cls, rows: int) -> Self:
        return cls(np.full(rows, NO_RULE), np.empty(rows, object), np.empty(rows, object))


class RuleSet:
    """Rules with the lists that they read. Among equal actions, lists go first, and then earlier rules."""

    def __init__(self, rules: Iterable[Rule] = (), lists: Lists | None = None) -> None:
        self.rules, self.lists = tuple(rules), dict(lists or {})
        self._members = {definition.name: members for definition, members in self.lists.items()}
        every = [*(rule for definition in self.lists if (rule := definition.rule)), *self.rules]
        self.in_order = sorted(every, key=lambda rule: ACTION_NAMES.index(rule.then))
        """By precedence, with the rules that lists stand for."""
        self._steps = [(rule, rule.parsed.condition, rule.ends_at) for rule in self.in_order]
        self._screen = Screen([condition for _, condition, _ in self._steps])
        self.fields = {one for rule in every for one in rule.parsed.fields}
        self.lookups = tuple(dict.fromkeys(one for rule in every for one in rule.parsed.lookups))
        self.counters = tuple(dict.fromkeys(one for rule in every for one in rule.parsed.counters))

    def __bool__(self) -> bool:
        return bool(self.in_order)

    def overridden_by(self, other: "RuleSet") -> "RuleSet":
        """Both together. Where both have a name, the other's rule or list stands."""
        names = {one.name for one in other.rules} | {one.name for one in other.lists}
        lists = {
            definition: members for definition, members in self.lists.items() if definition.name not in names
        }
        return RuleSet(
            [*other.rules, *(one for one in self.rules if one.name not in names)], other.lists | lists
        )

    def without_challenges(self) -> "RuleSet":
        """For a policy without step-up. Such a list stays for other rules to read."""
        lists = {
            ListDefinition(name=one.name, field=one.field) if one.then == "challenge" else one: members
            for one, members in self.lists.items()
        }
        return RuleSet((rule for rule in self.rules if rule.then != "challenge"), lists)

    def code_of(self, name: str) -> ReasonCode:
        """The reason code for the decisions of the rule or list of this name."""
        if name not in self._members:
            return ReasonCode.RULE
        return ReasonCode.BLOCKED_CARD if name == FRAUD_CARDS.name else ReasonCode.LISTED

    def look_up(self, inputs: Inputs, times: Ints) -> None:
        """Answer the lookups that `inputs` has no answers to. A list that is not there is unknown."""
        for lookup in self.lookups:
            if lookup in inputs.listed:
                continue
            if (members := self._members.get(lookup.list)) is None:
                inputs.listed[lookup] = np.full(len(inputs), np.nan)
            else:
                inputs.listed[lookup] = members.look_up(inputs.compared(lookup.field)[1], times)

    def hits(self, inputs: Inputs, times: Ints) -> Iterable[tuple[Rule, Bools]]:
        """In order of precedence, each rule that is true of any row. `times` say what has expired."""
        self.look_up(inputs, times)
        for rule, condition, ends_at in map(self._steps.__getitem__, self._screen.possible(inputs)):
            if np.count_nonzero(rows := condition.where(True, inputs)):
                yield rule, rows if ends_at == LATEST else rows & (times < ends_at)

    def apply(self, inputs: Inputs, times: Ints) -> Ruling:
        ruling = Ruling.none(len(inputs))
        for rule, rows in self.hits(inputs, times):
            for row in np.flatnonzero(rows).tolist():
                ruling.hits[row] = [*(ruling.hits[row] or ()), rule.name]
            if rule.mode == "live":
                decided = rows & (ruling.actions == NO_RULE)
                ruling.actions[decided], ruling.names[decided] = ACTION_NAMES.index(rule.then), rule.name
        return Ruling(ruling.actions, ruling.names, ruling.hits, inputs.listed)


NO_RULES = RuleSet()
