"""Local training in a federation: a bank's part of a round, and adapting the result to its data."""

import math
from dataclasses import replace

import numpy as np

from ..data.categories import Vocabulary
from ..data.examples import Examples, TrainingBatch
from ..ensemble.model import Model
from ..fewshot.episodes import Episodes
from ..fewshot.learner import Learner
from ..fewshot.training import Practice, practise
from ..hardware import CPU, Hardware, seeded
from ..training.augmentation import blends
from ..training.fine_tuning import draw_evenly, enriched
from ..training.optimiser import Optimiser
from ..training.recipes import DEFAULT, Recipe
from .averaging import Update, Weights
from .layout import SHARED_ODDS
from .spec import Charter

# Averaging restrains the networks as decay would, and it waters down whatever only one bank has seen.
IN_A_ROUND = replace(DEFAULT, weight_decay=0, sparsity=0, averaging=0, embedding_pace=40)
MOMENTUM = 0.7
"""The share of each round's step that the next takes again."""
MOST_DRAWS = 1_000_000
"""Real rows in a round, which is otherwise one epoch: each fraud once."""
ADAPTED_SHARE = 0.4
"""The share of members that are fine-tuned.

They forget much of what only other banks have seen, and so the rest stay as shared.
"""
ADAPTING_EPOCHS = 2
SURE = 0.5
"""Episodes take no weights, so a fraud that weighs less, being merely suspected, is left out of them."""
PRACTICE = Practice(episodes=15)


class LocalTraining:
    """Trains the shared model on one bank's rows, which are prepared once for any number of rounds.

    Columns are in the charter's order. The charter fixes the networks, so `effort` sets only the boosted
    trees and the fewest draws.
    """

    def __init__(
        self,
        charter: Charter,
        examples: Examples,
        seed: int,
        hardware: Hardware = CPU,
        effort: Recipe = DEFAULT,
        practice: Practice = PRACTICE,
    ) -> None:
        self._layout, self._untrained = charter.layout, charter.layout.learner(charter.weights)
        self._hardware, self._rng = hardware, np.random.default_rng(seed)
        is_fraud, weights = examples.is_fraud, examples.weights
        self._practice = practice
        self._odds = float(weights[is_fraud].sum() / weights[~is_fraud].sum()) / SHARED_ODDS
        self._labels = int(weights.sum().round())
        self._row_weights, self._enrichment = enriched(weights, is_fraud, DEFAULT)
        fraud_share = self._row_weights[is_fraud].sum() / self._row_weights.sum()
        self._epoch = min(round(is_fraud.sum() / fraud_share), MOST_DRAWS)
        self._least_draws = effort.least_round_draws

        self._vocabulary = Vocabulary.fit(examples.features.categorical, DEFAULT.least_category_count)
        self._real = TrainingBatch.of(examples.features, is_fraud, self._vocabulary)
        self._augmented = blends(self._real, self._row_weights, effort, self._rng)
        self._episodes = Episodes(examples[~is_fraud | (weights >= SURE)], self._rng)

    def contribution(self, weights: Weights) -> Update:
        model = self._trained(self.shared_model(weights), IN_A_ROUND, max(self._epoch, self._least_draws))
        model.ensemble.multiply_odds(1 / self._odds)
        learner = self.adapted_learner(weights)
        return Update(self._layout.weights(weights, model, learner, MOMENTUM), self._labels)

    def shared_model(self, weights: Weights) -> Model:
        """At this bank's odds of fraud. Banks would otherwise pull the shared intercept to and fro."""
        model = self._layout.model(weights, self._vocabulary)
        model.ensemble.multiply_odds(self._odds)
        return model

    def adapted_model(self, weights: Weights) -> Model:
        """The shared model with some members fine-tuned on this bank's rows. It is not yet calibrated."""
        model = self.shared_model(weights)
        members = math.ceil(ADAPTED_SHARE * model.members)
        own = replace(model, ensemble=model.ensemble.first_members(members))
        draws = ADAPTING_EPOCHS * max(self._epoch, 2 * self._least_draws)
        model.ensemble.replace_first_members(self._trained(own, DEFAULT, draws).ensemble)
        return model

    def adapted_learner(self, weights: Weights) -> Learner:
        with seeded(int(self._rng.integers(2**63)), CPU.device):
            return practise(self._layout.learner(weights), self._untrained, self._episodes, self._practice)

    def _trained(self, start: Model, recipe: Recipe, draws: int) -> Model:
        rng, device = self._rng, self._hardware.device
        with seeded(int(rng.integers(2**63)), device):
            optimiser = Optimiser(start, self._real, self._augmented, self._enrichment, recipe, rng, device)
            optimiser.run(draw_evenly(self._row_weights, draws, rng))
        return optimiser.model()
