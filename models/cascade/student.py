"""The distilled student network, which stands in for the ensemble on clear approvals, and its exit rule."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ...arrays import Bools, Floats
from ..data.features import Features
from ..ensemble.batching import Batcher
from ..ensemble.uncertainty import Estimate, Prediction
from ..hardware import local_weights, on_host
from ..policy.policy import Policy
from ..products import product, relu
from .early_exit import StageCalibration

MISSES = 0.001
"""The share that the student may clear of the calibration rows that the ensemble does not approve."""
MARGINS = np.append(np.arange(3, 30, 0.25), np.inf)
"""The candidate margins, in usual errors. A student that would need more clears nothing."""
LEAST_SHIFT = 0.3
"""The least margin in log odds. On later traffic a student errs by more than it expects of itself."""
COVERED = 0.99
"""The least share of calibration errors that a margin covers, in case few rows are near a threshold."""
ALWAYS_PASSED_ON = 0.03
"""The most suspect share of traffic, which always goes to the ensemble: it holds most of the fraud."""
LEAST_SUSPECT = 0.01
"""The lowest ceiling on the probability.

Where fraud is very rare, even that share is mostly safer than this.
"""


class Student(nn.Module):
    """The distilled network: a small MLP on a low-rank projection (sketch) of the ensemble's first layer."""

    offsets: Tensor
    on_inputs: Tensor
    on_codes: Tensor
    centre: Tensor

    def __init__(self, offsets: Tensor, on_inputs: Tensor, on_codes: Tensor, centre: Tensor) -> None:
        """(embedded features,), (channels, directions), (codes, directions) and (directions,)."""
        super().__init__()
        for name, tensor in zip(_SKETCH, (offsets, on_inputs, on_codes, centre), strict=True):
            self.register_buffer(name, tensor.detach().clone(memory_format=torch.contiguous_format))
        self.head = nn.Sequential(
            nn.Linear(len(centre), 128), nn.ReLU(True), nn.Linear(128, 64), nn.ReLU(True), nn.Linear(64, 4)
        )
        """Gives the logarithms of the odds, of the mutual information, and of the usual error of each."""

    @classmethod
    def restored(cls, state: Mapping[str, Tensor]) -> Self:
        student = cls(*(state[name] for name in _SKETCH))
        student.load_state_dict(state)
        return student

    def sketch(self, inputs: Tensor, codes: Tensor) -> Tensor:
        """(rows, channels) and (rows, features) -> (rows, directions)."""
        sketch = torch.addmm(self.centre, inputs, self.on_inputs, beta=-1)
        if len(self.offsets):
            sketch += functional.embedding_bag(codes + self.offsets, self.on_codes, mode="sum")
        return sketch


class Guesser:
    """Runs a trained student where it lies, on the arrays that cost least there."""

    def __init__(self, student: Student, batcher: Batcher) -> None:
        self._batcher = batcher
        self._sketch = [local_weights(getattr(student, name)) for name in _SKETCH]
        layers = (layer for layer in student.head if isinstance(layer, nn.Linear))
        self._layers = [(local_weights(layer.weight.T), local_weights(layer.bias)) for layer in layers]

    def estimate(self, features: Features) -> Estimate:
        """For one row or more."""
        logarithms = np.concatenate(self._batcher.each_local(features, self._logarithms), dtype=float)
        odds, *others = np.exp(np.minimum(logarithms.T, _LARGEST_LOGARITHM), order="C")
        return Estimate(odds / (1 + odds), *others)

    def _logarithms(self, inputs: Any, codes: Any, _: slice) -> Floats:
        (offsets, on_inputs, on_codes, centre), (*hidden_layers, (weights, biases)) = (
            self._sketch,
            self._layers,
        )
        hidden = product(inputs, on_inputs) - centre
        if len(offsets):
            hidden += on_codes[codes + offsets].sum(1)
        for layer in hidden_layers:
            hidden = relu(product(hidden, layer[0]) + layer[1])
        return on_host(product(hidden, weights) + biases)


_SKETCH = ("offsets", "on_inputs", "on_codes", "centre")
_LARGEST_LOGARITHM = 500.0


def _at_worst(guesses: Estimate, margin: float) -> Prediction:
    errors = np.maximum(guesses.odds_error, LEAST_SHIFT / margin)
    return Estimate(
        guesses.probability, guesses.mutual_information, errors, guesses.information_error
    ).shifted(margin)


@dataclass(frozen=True)
class StudentExitRule:
    """The student's early-exit rule: which rows it may approve without the ensemble, under one policy."""

    policy: Policy
    margin: float
    """By how many usual errors a guess may be too low, and must still be approved."""
    ceiling: float
    """The highest probability that is cleared, with the margin added."""

    def clears(self, guesses: Estimate, amounts: Floats) -> Bools:
        worst = _at_worst(guesses, self.margin)
        return self.policy.approves(worst, amounts) & (worst.probability <= self.ceiling)


@dataclass(frozen=True)
class StudentCalibration:
    """The student's calibration set: held-out rows, as it and the ensemble scored them.

    A bundle holds this and no margin, so a margin is always fitted to the policy that it serves.
    """

    guesses: Floats  # (4, rows): the fields of an `Estimate`
    answers: Floats  # (2, rows): probability and mutual information
    amounts: Floats

    def student_rule(self, policy: Policy) -> StudentExitRule | None:
        """None if no margin makes the student safe."""
        if (margin := self._margin(policy)) == np.inf:
            return None
        highest = _at_worst(Estimate(*self.guesses), margin).probability
        return StudentExitRule(
            policy, margin, max(float(np.quantile(highest, 1 - ALWAYS_PASSED_ON)), LEAST_SUSPECT)
        )

    def _margin(self, policy: Policy) -> float:
        guesses, answers = Estimate(*self.guesses), Prediction.of(*self.answers)
        covered = (guesses.shifted(margin).probability >= answers.probability for margin in MARGINS)
        least = next((place for place, rows in enumerate(covered) if rows.mean() >= COVERED), -1)

        stopped = ~policy.approves(answers, self.amounts)
        guesses, amounts = Estimate(*self.guesses[:, stopped]), self.amounts[stopped]
        for margin in MARGINS[least:-1]:
            if policy.approves(guesses.shifted(margin), amounts).sum() <= MISSES * len(amounts):
                return float(margin)
        return np.inf


@dataclass(frozen=True)
class DistilledModel:
    """The distilled student, with the calibration sets from which the exit rules are fitted.

    It is valid only for the model that it was distilled from.
    """

    student: Student
    student_calibration: StudentCalibration
    stage_calibration: StageCalibration
