"""A new model from one set of rows, an epoch at a time."""

import numpy as np
import torch

from .arrays import Bools
from .descent import Descent
from .encoding import ENCODERS
from .features import Features
from .lessons import Lessons
from .model import Model
from .network import Architecture, Ensemble
from .recipes import Recipe
from .teacher import blends
from .vocabulary import Vocabulary


class Trainer:
    """Fits an encoder to the rows, and draws each epoch's. The caller seeds torch's global generator."""

    def __init__(
        self, features: Features, is_fraud: Bools, recipe: Recipe, seed: int, device: torch.device
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._frauds, self._genuine = np.flatnonzero(is_fraud), np.flatnonzero(~is_fraud)
        wanted = len(self._frauds) * (recipe.genuine_per_fraud or len(is_fraud))
        self._genuine_drawn = min(wanted, len(self._genuine))
        rows = int((len(self._frauds) + self._genuine_drawn) * (1 + recipe.taught))
        self._draws = max(1, min(recipe.least_steps * recipe.batch_size // rows, recipe.least_steps))

        vocabulary = Vocabulary.fit(features.categorical, recipe.least_category_count)
        real = Lessons.of(features, is_fraud, vocabulary)
        start = self._untrained(real, vocabulary, recipe, seed)
        enrichment = len(self._genuine) / self._genuine_drawn
        made_up = blends(real, np.where(is_fraud, 1, 1 / enrichment), self._rng) if recipe.taught else real
        self._descent = Descent(start, real, made_up, enrichment, recipe, self._rng, device)

    def run_epoch(self) -> None:
        for _ in range(self._draws):
            genuine = self._rng.choice(self._genuine, self._genuine_drawn, replace=False)
            self._descent.run(np.concatenate([self._frauds, genuine]))

    def model(self) -> Model:
        return self._descent.model()

    def _untrained(self, real: Lessons, vocabulary: Vocabulary, recipe: Recipe, seed: int) -> Model:
        widths = recipe.draw_widths(self._rng)
        encoder = ENCODERS[recipe.encoder].fit(real.numeric, real.codes, real.targets == 1, self._rng)
        architecture = Architecture(
            inputs=encoder.channels,
            categories=vocabulary.sizes if recipe.embedding else (),
            embedding=recipe.embedding,
            widths=widths,
            dropout=recipe.dropout,
        )
        ensemble = Ensemble(architecture)
        ensemble.multiply_odds(len(self._frauds) / len(self._genuine))
        return Model(
            vocabulary=vocabulary, encoder=encoder, ensemble=ensemble, passes=recipe.passes, seed=seed
        )
