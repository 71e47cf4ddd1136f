"""The arithmetic that all measures share."""

import numpy as np

from ...arrays import Bools, Floats

Measures = dict[str, float | None]
"""Figures by name; `None` where there was nothing to measure."""


def ratio(part: float, whole: float) -> float | None:
    """`None` where the whole is zero: 0 would pass for a result, and NaN is not JSON.

    >>> ratio(1, 4), ratio(0, 4), ratio(0, 0)
    (0.25, 0.0, None)
    """
    return float(part / whole) if whole else None


def predicts_fraud(probability: Floats) -> Bools:
    return probability > 0.5


def cross(first: Bools, second: Bools, weights: Floats | None = None) -> list[int]:
    """How many rows have neither, only the second, only the first, and both.

    `weights` say how many times each row counts, here and in every measure that takes them.
    """
    return [round(count) for count in np.bincount(2 * first + second, weights, minlength=4).tolist()]
