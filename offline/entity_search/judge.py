"""Judging features by what they add to a model that lacks them, on days later than those it learned from."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from ...arrays import Bools, Floats, Ints
from ...models.data.categories import Vocabulary
from ...models.data.examples import Examples, TrainingBatch
from ...models.training.augmentation import boosted_trees
from ...models.training.recipes import Recipe

LEARNING, FITTING = 0.4, 0.8
"""Of the frauds in time order, where the trees' rows end, and those on which an addition is fitted."""
FEWEST_FRAUDS = 80
MOST_FRAUDS, GENUINE_PER_FRAUD = 12_000, 6
RIDGE = 3
_CUTS = (0.02, 0.1, 0.3, 0.5, 0.7, 0.9, 0.97, 0.99)


class Gain(NamedTuple):
    """How much an addition lowers the log loss of the validation days."""

    share: float
    errors: float
    """In standard errors."""


@dataclass(frozen=True)
class Judge:
    """A sample of the later training rows, with the logits of the best model so far."""

    rows: Ints
    is_fraud: Bools
    logits: Floats
    validates: Bools

    @classmethod
    def of(cls, examples: Examples, recipe: Recipe, rng: np.random.Generator) -> Self | None:
        """None if there are too few frauds to tell a gain from chance."""
        is_fraud, frauds = examples.is_fraud, int(examples.is_fraud.sum())
        if frauds < FEWEST_FRAUDS:
            return None
        kept = min(1, MOST_FRAUDS / frauds)
        chance = min(1, GENUINE_PER_FRAUD * kept * frauds / max(len(is_fraud) - frauds, 1))
        rows = np.flatnonzero(rng.random(len(is_fraud)) < np.where(is_fraud, kept, chance))
        is_fraud, features = is_fraud[rows], examples.features[rows]
        start, end = np.searchsorted(is_fraud.cumsum(), np.array([LEARNING, FITTING]) * is_fraud.sum())
        if any(part.all() for part in np.split(is_fraud, [start, end])):
            return None

        vocabulary = Vocabulary.fit(features.categorical[:start], recipe.least_category_count)
        table = np.hstack(TrainingBatch.of(features, is_fraud, vocabulary).columns[:2], dtype=np.float32)
        table = table[:, ~np.isnan(table[:start]).all(0)]
        trees = boosted_trees(recipe, int(is_fraud[:start].sum()), rng).fit(table[:start], is_fraud[:start])
        logits = trees.decision_function(table[start:])
        judge = cls(rows[start:], is_fraud[start:], logits, np.arange(start, len(rows)) >= end)
        return judge.adding(np.empty((len(logits), 0)))

    def adding(self, inputs: Floats) -> Self:
        """With the logits of a logistic regression on the present ones and these inputs."""
        inputs = np.column_stack([np.ones(len(inputs)), self.logits, inputs])
        fitted, logits, truth = (part[~self.validates] for part in (inputs, self.logits, self.is_fraud))
        weights = np.zeros(inputs.shape[1])
        for damping in (0.5, 0.7, 1, 1, 1):
            chances = expit(logits + fitted @ weights)
            curvature = fitted.T * (chances * (1 - chances)) @ fitted + RIDGE * np.eye(len(weights))
            weights += damping * np.linalg.solve(curvature, fitted.T @ (truth - chances) - RIDGE * weights)
        return replace(self, logits=self.logits + inputs @ weights)

    def gain_over(self, before: Self) -> Gain:
        gains = (losses := before.losses[self.validates]) - self.losses[self.validates]
        total = float(gains.sum())
        return Gain(total / float(losses.sum()), total / float(np.linalg.norm(gains - gains.mean()) or 1))

    @property
    def losses(self) -> Floats:
        losses: Floats = np.logaddexp(0, np.where(self.is_fraud, -self.logits, self.logits))
        return losses


def as_steps(features: Floats) -> Floats:
    """Each feature as a flag for its gaps and a step at each of some quantiles, which fit any shape."""
    steps = []
    for values in features.T:
        known = values[~np.isnan(values)]
        cuts = np.unique(np.quantile(known, _CUTS)) if len(known) else known
        steps += [np.isnan(values), *(values > cut for cut in cuts)]
    return np.column_stack(steps).astype(float)
