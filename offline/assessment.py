"""Detection, uncertainty and calibration metrics that need only labels and one set of probabilities."""

from dataclasses import asdict

import numpy as np

from ..arrays import Bools, Floats
from ..models.metrics.calibration import Reliability
from ..models.metrics.counting import Measures, predicts_fraud
from ..models.metrics.detection import Confusion, Ranking
from ..models.metrics.uncertainty import UncertaintyMatrix, sweep

FALSE_POSITIVE_RATES = (0.001, 0.01, 0.05)


class Assessment:
    """The metrics of one method's predictions. Those above `threshold` bits of entropy count as uncertain."""

    def __init__(self, is_fraud: Bools, probability: Floats, entropy: Floats, threshold: float) -> None:
        self.is_fraud, self.threshold = is_fraud, threshold
        self.probability = probability.astype(np.float64)
        # Rounding can put even odds a hair above one bit, where no threshold would reach them.
        self.entropy = entropy.astype(np.float64).clip(0, 1)
        self.predicted = predicts_fraud(probability)
        self.wrong: Bools = self.predicted != is_fraud
        self.ranking = Ranking(is_fraud, self.probability)
        self.reliability = Reliability.of_confidence(is_fraud, self.probability)
        self.matrix = UncertaintyMatrix.count(self.wrong, self.entropy, threshold)
        self.sweep = sweep(self.wrong, self.entropy)

    def measures(self) -> Measures:
        return self.resampled(None) | {"ece": self.reliability.error()}

    def resampled(self, weights: Floats | None) -> Measures:
        """All measures but ECE, whose absolute gaps grow with noise: its interval would lie too high."""
        curve = self.ranking.curve(weights)
        return {
            "roc_auc": curve.roc_auc(),
            "average_precision": curve.average_precision(),
            **Confusion.count(self.is_fraud, self.predicted, weights).measures(),
            **{recall_key(rate): curve.recall_at(rate) for rate in FALSE_POSITIVE_RATES},
            **UncertaintyMatrix.count(self.wrong, self.entropy, self.threshold, weights).measures(),
        }

    def summary(self) -> dict[str, object]:
        """The measures and the counts behind them, as JSON."""
        curve = self.ranking.curve()
        return {
            **self.measures(),
            "recall_at_fpr": {str(rate): curve.recall_at(rate) for rate in FALSE_POSITIVE_RATES},
            "confusion": asdict(Confusion.count(self.is_fraud, self.predicted)),
            "matrix": asdict(self.matrix),
            "sweep": [{"threshold": t, **asdict(m), **m.measures()} for t, m in self.sweep.items()],
            "reliability": [asdict(each) for each in self.reliability.bins()],
        }


def recall_key(false_positive_rate: float) -> str:
    return f"recall_at_fpr_{false_positive_rate}"
