"""Detection metrics: ROC AUC, average precision, recall and the confusion matrix."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import Bools, Floats
from .counting import Measures, cross, ratio


@dataclass(frozen=True)
class Curve:
    """The counts behind ROC and precision-recall curves: frauds and genuine rows flagged at each threshold.

    The threshold falls until everything is flagged, starting from nothing. Both arrays are (thresholds,).
    """

    frauds: Floats
    genuine: Floats

    @property
    def has_both_classes(self) -> bool:
        return bool(self.frauds[-1] and self.genuine[-1])

    @property
    def precision(self) -> Floats:
        """At each threshold; 1 while nothing is flagged."""
        flagged = self.frauds + self.genuine
        precision: Floats = np.divide(self.frauds, flagged, out=np.ones(len(flagged)), where=flagged > 0)
        return precision

    def roc_auc(self) -> float | None:
        return ratio(float(np.trapezoid(self.frauds, self.genuine)), self.frauds[-1] * self.genuine[-1])

    def average_precision(self) -> float | None:
        return ratio(float(np.sum(np.diff(self.frauds) * self.precision[1:])), self.frauds[-1])

    def recall_at(self, false_positive_rate: float) -> float | None:
        """The most fraud that a threshold catches while flagging at most that share of the genuine."""
        if not self.has_both_classes:
            return None
        allowed = self.genuine / self.genuine[-1] <= false_positive_rate
        return ratio(self.frauds[allowed][-1], self.frauds[-1])


class Ranking:
    """Rows ranked once by score, so that a curve under new weights needs no sorting.

    >>> Ranking(np.array([False, True, False, True]), np.array([0.1, 0.4, 0.4, 0.8])).curve().roc_auc()
    0.875
    """

    def __init__(self, is_fraud: Bools, scores: Floats) -> None:
        # A curve bends only at a fraud's score, so all rows between two such scores share one rank.
        bends = np.unique(-scores[is_fraud])
        ranks = 1 + np.searchsorted(bends, -scores, "left") + np.searchsorted(bends, -scores, "right")
        self._cells = 2 * ranks + is_fraud
        self._thresholds = 2 * len(bends) + 2

    def curve(self, weights: Floats | None = None) -> Curve:
        counts = np.bincount(self._cells, weights, minlength=2 * self._thresholds)
        genuine, frauds = counts.reshape(-1, 2).cumsum(0, dtype=np.float64).T
        return Curve(frauds, genuine)


@dataclass(frozen=True)
class Confusion:
    """A confusion matrix, with fraud as the positive class."""

    tn: int
    fp: int
    fn: int
    tp: int

    @classmethod
    def count(cls, is_fraud: Bools, predicted: Bools, weights: Floats | None = None) -> Self:
        return cls(*cross(is_fraud, predicted, weights))

    def measures(self) -> Measures:
        return {
            "precision": ratio(self.tp, self.tp + self.fp),
            "recall": ratio(self.tp, self.tp + self.fn),
            "f1": ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn),
        }
