"""Uncertainty metrics (UAcc, USen, USpe, UPre): whether a model is unsure just when it is wrong."""

from dataclasses import dataclass
from typing import Self

from ...arrays import Bools, Floats
from .counting import Measures, cross, ratio

SWEEP = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
"""The entropy thresholds to compare, in bits."""


@dataclass(frozen=True)
class UncertaintyMatrix:
    """A confusion matrix in which uncertainty is the alarm, and a wrong prediction what it should catch."""

    tc: int  # true certainty: right and certain
    fu: int  # false uncertainty: right, yet uncertain
    fc: int  # false certainty: wrong, yet certain
    tu: int  # true uncertainty: wrong and uncertain

    @classmethod
    def count(cls, wrong: Bools, entropy: Floats, threshold: float, weights: Floats | None = None) -> Self:
        return cls(*cross(wrong, entropy > threshold, weights))

    def measures(self) -> Measures:
        return {
            "uacc": ratio(self.tu + self.tc, self.tu + self.tc + self.fu + self.fc),
            "usen": ratio(self.tu, self.tu + self.fc),
            "uspe": ratio(self.tc, self.tc + self.fu),
            "upre": ratio(self.tu, self.tu + self.fu),
        }


def sweep(wrong: Bools, entropy: Floats) -> dict[float, UncertaintyMatrix]:
    return {threshold: UncertaintyMatrix.count(wrong, entropy, threshold) for threshold in SWEEP}
