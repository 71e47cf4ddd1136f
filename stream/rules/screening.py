"""Ruling most rules out at once. On a few payments, a rule costs its calls to NumPy and not its rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from .expressions import All, Comparison, Condition, Constant, NumberIn
from .fields import Field, Inputs

FEWEST_BOUNDS, MOST_ROWS = 8, 2000
"""With fewer, or more, screening saves nothing."""
ROUNDING = 1e-6
"""A bound is eased by this share, for a float32 feature is compared with its nearest float32."""

_SIGNS = {">": (1,), ">=": (1,), "<": (-1,), "<=": (-1,), "=": (1, -1)}


class Screen:
    """The bounds on single numbers that each condition needs, set against a batch's extremes."""

    def __init__(self, conditions: Sequence[Condition]) -> None:
        bounds = [(place, *bound) for place, one in enumerate(conditions) for bound in _bounds_of(one)]
        self._all = range(len(conditions))
        self._fields = tuple(dict.fromkeys(field for _, field, _, _ in bounds))
        self._owners = np.array([place for place, *_ in bounds], np.int64)
        self._extremes = np.array(
            [self._fields.index(field) + (sign < 0) * len(self._fields) for _, field, sign, _ in bounds],
            np.int64,
        )
        least = np.array([sign * value for _, _, sign, value in bounds], float)
        self._least = least - ROUNDING * (np.abs(least) + 1)

    def possible(self, inputs: Inputs) -> Sequence[int]:
        """The places of the conditions that may be true of some row."""
        if len(self._owners) < FEWEST_BOUNDS or not 0 < len(inputs) <= MOST_ROWS:
            return self._all
        numbers = inputs.numbers_of_all(self._fields)
        highest = np.fmax.reduce(np.concatenate([numbers, -numbers]), axis=1)
        possible = np.ones(len(self._all), bool)
        possible[self._owners[~(highest[self._extremes] >= self._least)]] = False
        places: list[int] = possible.nonzero()[0].tolist()
        return places


def _bounds_of(condition: Condition) -> Iterator[tuple[Field, int, float]]:
    """Each field, sign and value for which sign × field must reach sign × value."""
    match condition:
        case All(conditions):
            for one in conditions:
                yield from _bounds_of(one)
        case Comparison(NumberIn(field), operator, Constant(value)) if abs(value) < 1e38:
            yield from ((field, sign, value) for sign in _SIGNS.get(operator, ()))
