"""The gate's test on held-out labels, which the live gate and a simulated federation both apply."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from ...models.data.examples import Examples
from ...models.data.features import Features
from ...models.ensemble.model import Model, Predictor
from ...models.ensemble.uncertainty import Prediction
from ...models.hardware import Hardware
from ...models.training.fit import calibrated
from .comparison import Comparison, describe, shortfall_of
from .registry import Scores

HELD_OUT = 0.3
"""The latest share of what is new to the champion, which the gate judges on."""
FEWEST_FRAUDS = 20
"""On either side of the gate."""
MOST_PASSES = 16
"""Of each member: enough for the mean, which is all that the gate reads."""


class Outcome(NamedTuple):
    """What a contest found, in words and scores, and the finished challenger if it won."""

    finding: str
    scores: Scores
    winner: Model | None = None


@dataclass(frozen=True)
class Contest:
    """A champion, and the held-out rows on which a challenger must beat it."""

    champion: Model
    champions_inputs: Features
    rows: Examples
    """With the challenger's inputs, which may be more."""
    comparison: Comparison
    hardware: Hardware

    def outcome(self, begun: Model, finish: Callable[[Model], Model], *, calibrate: bool = True) -> Outcome:
        """`begun` has not learned from the rows, and `finish` makes a winner that has."""
        challenger = calibrated(begun, self.rows, self.hardware) if calibrate else begun
        old = self._predict(self.champion, self.champions_inputs)
        new, untouched = (self._predict(model, self.rows.features) for model in (challenger, begun))
        # A calibration moves the ranking of a mean of passes a little, and this one has seen the labels.
        scores = self.comparison.scores(old, new, ranked=untouched)
        finding = describe(scores)
        if shortfall := shortfall_of(scores):
            return Outcome(f"{finding}; {shortfall}", scores)
        # The gate has had its use of the freshest rows, and they are the most valuable.
        winner = replace(finish(challenger), calibration=challenger.calibration)
        if shortfall_of(self.comparison.scores(old, self._predict(winner, self.rows.features))):
            return Outcome(f"{finding}, but the latest rows then spoiled it", scores)
        return Outcome(finding, scores, winner)

    def _predict(self, model: Model, features: Features) -> Prediction:
        return Predictor(model, self.hardware, passes=min(model.passes, MOST_PASSES)).predict(features)
