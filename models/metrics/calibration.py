"""Calibration metrics: reliability diagrams and the expected calibration error (ECE)."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from ...arrays import Bools, Floats
from .counting import predicts_fraud, ratio

CONFIDENCE_EDGES = tuple(percent / 100 for percent in range(50, 101, 5))
FRAUD_EDGES = (0.0, 0.01, 0.1, 0.5, 1.0)


@dataclass(frozen=True)
class Bin:
    """The rows whose probability is from `low` up to `high`; the last bin includes its `high`."""

    low: float
    high: float
    rows: int
    predicted: float | None  # their mean probability
    observed: float | None  # the share of them for which it came true


class Reliability:
    """A reliability diagram: binned probabilities against how often each came true."""

    def __init__(self, came_true: Bools, probability: Floats, edges: tuple[float, ...]) -> None:
        self._came_true, self._probability, self._edges = came_true, probability, edges
        self._places = np.digitize(probability, edges[1:-1])

    @classmethod
    def of_confidence(cls, is_fraud: Bools, probability: Floats) -> Self:
        """The probability of the predicted class against its being right."""
        return cls(predicts_fraud(probability) == is_fraud, confidence(probability), CONFIDENCE_EDGES)

    @classmethod
    def of_fraud(cls, is_fraud: Bools, probability: Floats) -> Self:
        """The probability of fraud against fraud, in bands that the many clear approvals cannot drown."""
        return cls(is_fraud, probability, FRAUD_EDGES)

    def bins(self) -> list[Bin]:
        rows, predicted, observed = (
            np.bincount(self._places, values, minlength=len(self._edges) - 1)
            for values in (None, self._probability, self._came_true)
        )
        return [
            Bin(low, high, int(rows[i]), ratio(predicted[i], rows[i]), ratio(observed[i], rows[i]))
            for i, (low, high) in enumerate(pairwise(self._edges))
        ]

    def error(self) -> float | None:
        """The expected calibration error: each bin's |observed − predicted|, weighted by its rows."""
        gaps = np.bincount(self._places, self._came_true - self._probability)
        return ratio(np.abs(gaps).sum(), len(self._places))


def confidence(probability: Floats) -> Floats:
    """The probability of the likelier class."""
    return np.maximum(probability, 1 - probability)
