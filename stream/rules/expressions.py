"""A rule's condition as a tree of small evaluators, each one step of NumPy over a batch.

SQL has three truth values. So a condition is asked for the rows where it is true, or for those where it is
false, and an unknown one is among neither. An unknown number is NaN, which no comparison holds for.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools, Floats
from ...models.data.normalisation import fold, truth_value
from ...models.data.profiles import Counter
from .fields import Field, Inputs, Lookup


class Number(Protocol):
    def values(self, inputs: Inputs) -> Floats | float: ...


class Condition(Protocol):
    def where(self, truth: bool, inputs: Inputs) -> Bools:
        """The rows in which it has this truth value."""


@dataclass(frozen=True)
class Constant:
    value: float

    def values(self, inputs: Inputs) -> float:
        return self.value  # not an array, so that a float32 feature sent as 0.1 equals 0.1


@dataclass(frozen=True)
class NumberIn:
    field: Field

    def values(self, inputs: Inputs) -> Floats:
        return inputs.numbers(self.field)


@dataclass(frozen=True)
class Counted:
    counter: Counter

    def values(self, inputs: Inputs) -> Floats:
        return inputs.computed[fold(self.counter.name)]


@dataclass(frozen=True)
class Arithmetic:
    """An overflow, or a division by zero, is unknown."""

    function: Callable[..., Any]
    operands: tuple[Number, ...]

    def values(self, inputs: Inputs) -> Floats:
        with np.errstate(all="ignore"):
            found = self.function(*(np.asarray(one.values(inputs), float) for one in self.operands))
        return np.where(np.isfinite(found), found, np.nan)


def coalesce(*numbers: Floats) -> Floats:
    return reduce(lambda first, other: np.where(np.isnan(first), other, first), numbers)


def _differs(left: Any, right: Any) -> Any:
    return (left < right) | (left > right)


_COMPARISONS: dict[str, tuple[Callable[[Any, Any], Any], ...]] = {
    "=": (_differs, np.equal),
    "<>": (np.equal, _differs),
    "<": (np.greater_equal, np.less),
    "<=": (np.greater, np.less_equal),
    ">": (np.less_equal, np.greater),
    ">=": (np.less, np.greater_equal),
}
"""Where each is false, and where it is true."""


@dataclass(frozen=True)
class Comparison:
    left: Number
    operator: str
    right: Number

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        holds = _COMPARISONS[self.operator][truth](self.left.values(inputs), self.right.values(inputs))
        return _for_each_row(holds, inputs)


@dataclass(frozen=True)
class NumberAmong:
    number: Number
    choices: tuple[float, ...]

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        values = np.asarray(self.number.values(inputs))
        found = (values[..., None] == np.array(self.choices, values.dtype)).any(-1)
        return _for_each_row(found if truth else ~found & ~np.isnan(values), inputs)


@dataclass(frozen=True)
class TextAmong:
    field: Field
    choices: tuple[str, ...]

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        places, keys = inputs.compared(self.field)
        holds = np.zeros(len(places) + 1, bool) if truth else np.arange(len(places) + 1) < len(places)
        for choice in self.choices:
            if choice in places:
                holds[places[choice]] = truth
        return holds[keys.places]


@dataclass(frozen=True)
class SameValue:
    left: Field
    right: Field

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        if inputs.has_numbers(self.left) or inputs.has_numbers(self.right):
            return Comparison(NumberIn(self.left), "=", NumberIn(self.right)).where(truth, inputs)
        (_, left), (places, right) = inputs.compared(self.left), inputs.compared(self.right)
        same = np.array([*(places.get(name, -1) for name in left.names), -1])[left.places] == right.places
        holds: Bools = (same == truth) & (left.places >= 0) & (right.places >= 0)
        return holds


@dataclass(frozen=True)
class Like:
    """Arrow matches with RE2, in linear time whatever the pattern."""

    field: Field
    pattern: str
    any_case: bool

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        texts, places = inputs.written(self.field)
        pattern = self.pattern.replace("\\", "\\\\")  # SQL has no escape character, and Arrow has this one
        matches = pc.match_like(pa.array(texts, pa.string()), pattern, ignore_case=self.any_case)
        holds: Bools = np.append(matches.to_numpy(zero_copy_only=False) == truth, False)[places]
        return holds & (inputs.compared(self.field)[1].places >= 0)


@dataclass(frozen=True)
class Flag:
    """A feature that is true or false, by any of the words and numbers that a file may use for that."""

    field: Field

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        _, (texts, places) = inputs.compared(self.field)
        holds: Bools = np.array([*(truth_value(text) is truth for text in texts), False])[places]
        return holds


@dataclass(frozen=True)
class Listed:
    lookup: Lookup

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        holds: Bools = inputs.listed[self.lookup] == truth
        return holds


@dataclass(frozen=True)
class Missing:
    value: Field | Number

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        if isinstance(value := self.value, Field) and not inputs.has_numbers(value):
            missing = inputs.compared(value)[1].places < 0
        else:
            missing = np.isnan(inputs.numbers(value) if isinstance(value, Field) else value.values(inputs))
        return _for_each_row(missing == truth, inputs)


@dataclass(frozen=True)
class Is:
    """`IS TRUE` or `IS FALSE`, which are never unknown."""

    condition: Condition
    value: bool

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        holds: Bools = self.condition.where(self.value, inputs) == truth
        return holds


@dataclass(frozen=True)
class Not:
    condition: Condition

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        return self.condition.where(not truth, inputs)


@dataclass(frozen=True)
class All:
    """True where all are true, and false where any is false. With `Not`, it also makes OR."""

    conditions: tuple[Condition, ...]

    def where(self, truth: bool, inputs: Inputs) -> Bools:
        holds = self.conditions[0].where(truth, inputs)
        for condition in self.conditions[1:]:
            if np.count_nonzero(holds) == (0 if truth else len(holds)):
                break
            holds = holds & condition.where(True, inputs) if truth else holds | condition.where(False, inputs)
        return holds


def any_of(*conditions: Condition) -> Condition:
    return Not(All(tuple(map(Not, conditions))))


def parts_of(node: object) -> Iterator[object]:
    """A tree's nodes, and the fields, lookups and counters in them."""
    yield node
    if isinstance(node, Lookup):
        yield node.field
    elif type(node) is tuple:
        for child in node:
            yield from parts_of(child)
    elif type(node).__module__ == __name__:
        yield from parts_of(tuple(vars(node).values()))


def _for_each_row(holds: Any, inputs: Inputs) -> Bools:
    rows: Bools = holds if np.ndim(holds) else np.full(len(inputs), holds)
    return rows
