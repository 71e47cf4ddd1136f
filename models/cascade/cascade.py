"""Cascade inference: the same routes as all passes would give, for a fraction of the work.

Most payments are nowhere near a threshold. The student answers those that would be approved even if it were
wrong by its margin. The rest go to the ensemble, which adds passes while the route is in doubt.
"""

from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np

from ...arrays import Bools, Floats, Ints
from ..data.features import Features
from ..ensemble.model import Model, Predictor
from ..ensemble.uncertainty import Prediction
from ..hardware import CPU, Hardware
from ..policy.policy import Policy
from .early_exit import StageExitRule
from .student import DistilledModel, Guesser

LARGEST_SAMPLE = 0.002
SAMPLE_PASSES = 2
"""The exact sample's budget, in passes per row of all traffic: a larger ensemble gets a smaller sample."""


@dataclass(frozen=True)
class Sample:
    """Counts of the rows that also ran all passes, to monitor the cascade. They get the exact prediction."""

    rows: int = 0
    overruled: int = 0
    """Those to which the cascade would have given another route or action."""

    def __add__(self, more: Self) -> Self:
        return type(self)(self.rows + more.rows, self.overruled + more.overruled)


@dataclass(frozen=True)
class Answers:
    """The cascade's predictions for a batch, and the passes that each took."""

    prediction: Prediction
    passes: Ints
    """The passes behind each row's prediction; 0 where the student gave it."""
    sample: Sample = Sample()


class Cascade:
    """Two-stage inference: the distilled student first, then the ensemble with early exit.

    Without a distilled model, all rows go to the ensemble. With `exact`, all get every pass.
    """

    def __init__(
        self, model: Model, distilled: DistilledModel | None, hardware: Hardware = CPU, *, exact: bool = False
    ) -> None:
        self._ensemble, self._exact = Predictor(model, hardware), exact
        student = deepcopy(distilled.student).to(hardware.device) if distilled else None
        self._student = Guesser(student, model.batcher(hardware)) if student else None
        self._student_rule = lru_cache(4)(
            distilled.student_calibration.student_rule if distilled else lambda _: None
        )
        self._stage_rule = lru_cache(4)(
            distilled.stage_calibration.rule if distilled else lambda policy: StageExitRule(policy, {})
        )
        self._sample = min(LARGEST_SAMPLE, SAMPLE_PASSES / self._ensemble.passes)

    def answer(
        self, features: Features, amounts: Floats, policy: Policy, *, doubted: Bools, sample_hashes: Floats
    ) -> Answers:
        """`doubted` rows skip the student. `sample_hashes`, evenly from 0 to 1, draw the exact sample."""
        if self._exact:
            return Answers(self._ensemble.predict(features), np.full(len(features), self._ensemble.passes))

        prediction, cleared = self._clear(features, amounts, policy)
        passes, (rest,) = np.zeros(len(features), np.int64), (doubted | ~cleared).nonzero()
        if len(rest):
            prediction[rest], passes[rest] = self._settle(features[rest], amounts[rest], policy)

        (sample,), overruled = (sample_hashes < self._sample).nonzero(), 0
        if len(sample) and len(rows := sample[passes[sample] < self._ensemble.passes]):
            exact = self._ensemble.predict(features[rows])
            overruled = int(policy.differs(prediction[rows], exact, amounts[rows]).sum())
            prediction[rows], passes[rows] = exact, self._ensemble.passes
        return Answers(prediction, passes, Sample(len(sample), overruled))

    def _clear(self, features: Features, amounts: Floats, policy: Policy) -> tuple[Prediction, Bools]:
        """The student's guesses, and which of them can stand."""
        student, student_rule = self._student, self._student_rule(policy)
        if student is None or student_rule is None or not len(features):
            return Prediction(*np.empty((3, len(features)))), np.zeros(len(features), bool)
        guesses = student.estimate(features)
        return guesses.prediction, student_rule.clears(guesses, amounts)

    def _settle(self, features: Features, amounts: Floats, policy: Policy) -> tuple[Prediction, Ints]:
        rule = self._stage_rule(policy)
        return self._ensemble.settle(
            features, lambda estimate, passes, rows: rule.in_doubt(estimate, passes, amounts[rows])
        )
