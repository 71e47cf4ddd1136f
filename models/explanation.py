"""Explaining one payment's score: feature attributions, the passes' votes, and embeddings for similarity."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ..arrays import Floats
from .attribution import Attributor
from .bundle import Bundle
from .cascade.student import Guesser, Student
from .data.categories import MISSING
from .data.features import Features
from .ensemble.model import Model, Predictor
from .hardware import CPU
from .reason_codes import CODES, ReasonCode

ANY_CATEGORY = "average of all"
"""A category's usual value. A model keeps no category's name."""


@dataclass(frozen=True)
class Push:
    """One feature's attribution: how far its value moves the score."""

    feature: str
    value: float | str | None
    usual: float | str | None
    """The typical number in training, or `ANY_CATEGORY`; None if the feature is mostly missing."""
    usual_range: tuple[float, float] | None
    """Of all but the outermost thousandths in training, for the numbers that a payment is sent with."""
    log_odds: float
    """What the value adds to the model's logit, against the usual one."""
    code: ReasonCode = ReasonCode.OTHER_DETAILS
    """The reason code that it counts towards."""


def votes(model: Model, payment: Features, passes: int = 0) -> Floats:
    """The probability of fraud by all passes, or by the first so many: (members, passes of each)."""
    each = min(passes // model.members or model.passes, model.passes)
    return Predictor(model, passes=each).logits(payment).sigmoid().view(model.members, -1).numpy()


def guess(model: Model, student: Student, payment: Features) -> float:
    """The student's probability of fraud."""
    return float(Guesser(student, model.batcher(CPU)).estimate(payment).probability[0])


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
    """One payment's attributions, with the values behind them. The scorer's reason codes have the same."""

    def __init__(self, bundle: Bundle) -> None:
        self._attributor, novelty = Attributor(bundle), bundle.novelty
        numeric, codes = self._attributor.baseline
        self._usual = [*_numbers(numeric), *(None if code == MISSING else ANY_CATEGORY for code in codes)]
        lows, highs = (np.sinh([novelty.lows, novelty.highs]) * novelty.sizes).tolist()
        checked = *bundle.contract.schema.numeric, "amount"
        self._ranges = dict(zip(checked, zip(lows, highs, strict=True), strict=True))

    def pushes(self, payment: Features) -> list[Push]:
        """Each feature's attribution, the strongest first."""
        columns = (
            payment.schema.names,
            [*_numbers(payment.numeric[0]), *payment.categorical[0]],
            self._usual,
            map(self._ranges.get, payment.schema.names),
            self._attributor.log_odds(payment)[0].tolist(),
            [CODES[place] for place in self._attributor.places(payment)[0]],
        )
        return sorted(map(Push, *columns), key=lambda push: -abs(push.log_odds))


def _numbers(row: Floats) -> list[float | None]:
    return [None if np.isnan(number) else number for number in row.tolist()]
