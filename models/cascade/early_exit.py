"""Early exit: a row stops once the passes that have run settle its route."""

from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from ...arrays import Bools, Floats, Ints
from ..data.features import Features
from ..ensemble.model import Predictor
from ..ensemble.uncertainty import Estimate
from ..policy.policy import Policy

STANDARD_ERRORS = 2.5
"""The distance required between an estimate and the nearest threshold, while more passes are cheap."""
WORTH = 30_000
"""How many passes are worth running to avoid one route that differs from that of all passes."""
FEW_PASSES = 30
"""This many passes need one more standard error: their spread is a guess, and their mean not yet normal."""
WIDENINGS = 1.15 ** np.arange(40)
MISSES = 0.0001
"""The share of the calibration rows that one stage may settle wrongly."""
COVERED = 0.999
"""The least share of the calibration rows' shortfalls in mutual information that a reach must cover."""
LEAST_INFORMATION = 1e-5
"""Bits. Less is mostly rounding."""
CALIBRATION_PASSES = 6_000_000
"""The most passes for all calibration rows together."""


@dataclass(frozen=True)
class StageExitRule:
    """The ensemble's early-exit rule: a row stops once its confidence interval holds one route and action."""

    policy: Policy
    reaches: Mapping[int, float]
    """The interval's half-width in standard errors, by a stage's passes. An absent stage takes the least."""

    def in_doubt(self, estimate: Estimate, passes: int, amounts: Floats) -> Bools:
        reach = self.reaches.get(passes) or _least_reach(passes, self.policy)
        return self.policy.differs(estimate.shifted(-reach), estimate.shifted(reach), amounts)


@dataclass(frozen=True)
class StageCalibration:
    """The calibration set for early exit: held-out rows with their estimate at every stage.

    All rows share the masks, so a stage whose masks happen to be untypical errs on many rows at once, and
    by more than its spread suggests. A few rows are enough to show that.
    """

    passes: Ints  # (stages,); the last has them all
    estimates: Floats  # (stages, 4, rows)
    amounts: Floats

    @classmethod
    def of(cls, ensemble: Predictor, features: Features, amounts: Floats) -> Self:
        rows = slice(None, None, -(-len(features) * ensemble.passes // CALIBRATION_PASSES))
        estimates = [ensemble.estimate(features[rows], passes).stacked for passes in ensemble.stages]
        return cls(np.array(ensemble.stages), np.stack(estimates), amounts[rows])

    def rule(self, policy: Policy) -> StageExitRule:
        """The exit rule for a policy, with each stage's reach as wide as these rows need."""
        *early, last = (Estimate(*stage) for stage in self.estimates)
        reaches = {}
        for passes, estimate in zip(self.passes.tolist(), early, strict=False):
            wrong = policy.differs(estimate.prediction, last.prediction, self.amounts)
            misled, amounts = Estimate(*estimate.stacked[:, wrong]), self.amounts[wrong]
            least = _least_reach(passes, policy)
            if policy.name == "mutual-information":
                least = max(least, _information_reach(estimate, last))
            for reach in least * WIDENINGS:
                reaches[passes] = float(reach)
                if (~StageExitRule(policy, reaches).in_doubt(misled, passes, amounts)).sum() <= MISSES * len(
                    wrong
                ):
                    break
        return StageExitRule(policy, reaches)


def _information_reach(early: Estimate, last: Estimate) -> float:
    """One stray pass can multiply the mutual information, and the passes before it give no sign of that.

    Few calibration rows lie near a threshold, so the shortfall of all is measured, in standard errors.
    """
    told = (early.mutual_information > LEAST_INFORMATION) & (early.information_error > 0)
    growth = last.mutual_information[told].clip(min=LEAST_INFORMATION) / early.mutual_information[told]
    shortfalls = np.append(np.log(growth) / early.information_error[told], 0)
    return float(np.quantile(shortfalls, COVERED, method="higher"))


def _least_reach(passes: int, policy: Policy) -> float:
    """The next stage costs as many passes again, and is run if its chance of another route is worth that.

    That chance is a normal tail, except for the mutual information.
    """
    chance = min(passes / WORTH, 0.5)
    errors = STANDARD_ERRORS if policy.name == "mutual-information" else -NormalDist().inv_cdf(chance)
    return min(errors, STANDARD_ERRORS) + FEW_PASSES / passes
