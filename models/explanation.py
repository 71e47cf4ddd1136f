"""Explaining one payment's score: feature attributions, the passes' votes, and embeddings for similarity."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats
from .cascade.student import Student
from .data.encoding import quantiles
from .data.features import Features
from .ensemble.model import Model, Predictor
from .hardware import CPU

USUAL_RANGE = 0.1, 0.9


@dataclass(frozen=True)
class Push:
    """One feature's attribution: how far its value moves the score."""

    feature: str
    value: float | str | None
    usual: float | str | None
    """The median or the commonest category; None if the feature is mostly missing."""
    usual_range: tuple[float, float] | None
    """Among the payments that have the feature, however few."""
    log_odds: float
    """What the value adds to the model's logit, against the usual one."""


def votes(model: Model, payment: Features, passes: int = 0) -> Floats:
    """The probability of fraud by all passes, or by the first so many: (members, passes of each)."""
    each = min(passes // model.members or model.passes, model.passes)
    return Predictor(model, passes=each).logits(payment).sigmoid().view(model.members, -1).numpy()


def guess(model: Model, student: Student, payment: Features) -> float:
    """The student's probability of fraud."""
    return float(student.estimate(model.batcher(CPU), payment).probability[0])


def likeness(model: Model, features: Features) -> Tensor:
    """Embeddings for finding similar payments: the first member's first layer.

    Payments are near there if they are alike in what tells of fraud.
    """
    batcher = model.batcher(CPU)
    chunks = batcher.each(
        features, lambda inputs, codes, _: model.ensemble.first_layer(inputs, codes)[0].clone()
    )
    return torch.cat([torch.empty(0, model.ensemble.biases[0].shape[2]), *chunks])


class Explainer:
    """Attributes a score to features, against the usual values in `ordinary`, a sample of the traffic."""

    def __init__(self, model: Model, ordinary: Features) -> None:
        self._predictor = Predictor(replace(model, passes=0))
        low, median, high = quantiles(ordinary.numeric, [USUAL_RANGE[0], 0.5, USUAL_RANGE[1]])
        missing = np.isnan(ordinary.numeric)
        median = np.where(missing.mean(0) > 0.5, np.nan, median).astype(np.float32)
        commonest = [Counter(column.tolist()).most_common(1)[0][0] for column in ordinary.categorical.T]
        self._usual = Features(ordinary.schema, median[None], np.array([commonest], object))
        self._ranges = [
            None if is_absent else (float(a), float(b))
            for a, b, is_absent in zip(low, high, missing.mean(0) == 1, strict=True)
        ] + [None] * len(commonest)

    def pushes(self, payment: Features) -> list[Push]:
        """Each feature's attribution, the strongest first.

        Each is the mean of two changes: this payment with the feature made usual, and the usual payment
        given its value. The first alone misses features that stand in for each other.
        """
        log_odds = (self._changes(self._usual, payment) - self._changes(payment, self._usual)) / 2
        columns = (
            payment.schema.names,
            _values(payment),
            _values(self._usual),
            self._ranges,
            log_odds.tolist(),
        )
        return sorted(map(Push, *columns), key=lambda push: -abs(push.log_odds))

    def _changes(self, start: Features, other: Features) -> Tensor:
        """In the logit, as each feature in turn takes the other's value."""
        features = len(start.schema.names)
        swapped = np.eye(features + 1, features, dtype=bool)  # the last row stays as it is
        logits = self._predictor.logits(start.blended(other, swapped)).mean(0)
        return logits[:-1] - logits[-1]


def _values(row: Features) -> list[float | str | None]:
    return [
        *(None if np.isnan(number) else number for number in row.numeric[0].tolist()),
        *row.categorical[0],
    ]
