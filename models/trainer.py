"""Gradient descent on one set of rows, an epoch at a time."""

from copy import deepcopy

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .arrays import Bools
from .encoding import ENCODERS
from .features import Features
from .model import Model
from .network import Architecture, Ensemble
from .recipes import Recipe
from .vocabulary import UNKNOWN, Vocabulary


class Trainer:
    """Fits an encoder to the rows, then trains all members side by side on the same batches.

    Starting weights and dropout come from torch's global generator, which the caller seeds.
    """

    def __init__(
        self, features: Features, is_fraud: Bools, recipe: Recipe, seed: int, device: torch.device
    ) -> None:
        self._recipe, self._seed = recipe, seed
        self._rng = np.random.default_rng(seed)
        widths = recipe.draw_widths(self._rng)

        self._vocabulary = Vocabulary.fit(features.categorical, recipe.least_category_count)
        codes = self._vocabulary.encode(features.categorical)
        self._encoder = ENCODERS[recipe.encoder].fit(features.numeric, codes, is_fraud, self._rng).to(device)
        self._numeric = torch.tensor(np.ascontiguousarray(features.numeric), device=device)
        self._codes = torch.tensor(codes, device=device)
        self._targets = torch.tensor(is_fraud, dtype=torch.float32, device=device)

        self._frauds, self._genuine = np.flatnonzero(is_fraud), np.flatnonzero(~is_fraud)
        self._drawn = min(len(self._frauds) * (recipe.genuine_per_fraud or len(is_fraud)), len(self._genuine))
        rows = len(self._frauds) + self._drawn
        self._draws = max(1, min(recipe.least_steps * recipe.batch_size // rows, recipe.least_steps))

        architecture = Architecture(
            inputs=self._encoder.channels,
            categories=self._vocabulary.sizes if recipe.embedding else (),
            embedding=recipe.embedding,
            widths=widths,
            dropout=recipe.dropout,
        )
        self._ensemble = Ensemble(architecture).to(device)
        self._ensemble.multiply_odds(len(self._frauds) / self._drawn)
        self._average = deepcopy(self._ensemble).requires_grad_(False)
        self._optimizer = torch.optim.AdamW(
            self._ensemble.parameters(), recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        self._steps = 0

    def run_epoch(self) -> None:
        for _ in range(self._draws):
            genuine = self._rng.choice(self._genuine, self._drawn, replace=False)
            rows = torch.from_numpy(self._rng.permutation(np.concatenate([self._frauds, genuine])))
            for batch in rows.to(self._targets.device).tensor_split(-(-len(rows) // self._recipe.batch_size)):
                self._step(batch)

    def model(self) -> Model:
        """A copy of the model as it stands, on the CPU."""
        ensemble = deepcopy(self._average if self._recipe.averaging else self._ensemble).cpu().eval()
        # Leaving out genuine rows multiplied the odds of fraud by a known factor.
        ensemble.multiply_odds(self._drawn / len(self._genuine))
        return Model(
            vocabulary=self._vocabulary,
            encoder=self._encoder.to(torch.device("cpu")),
            ensemble=ensemble,
            passes=self._recipe.passes,
            seed=self._seed,
        )

    def _step(self, rows: Tensor) -> None:
        codes = self._codes[rows]
        inputs = self._encoder(self._numeric[rows], codes)
        hidden = torch.rand(codes.shape, device=codes.device) < self._recipe.category_dropout
        logits = self._ensemble(inputs, codes.masked_fill(hidden, UNKNOWN))
        losses = functional.binary_cross_entropy_with_logits(
            logits, self._targets[rows].expand_as(logits), reduction="none"
        )
        self._optimizer.zero_grad()
        # A sum over members gives each the gradient that it would get alone.
        losses.mean(1).sum().backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()

        if self._recipe.sparsity:
            first = self._ensemble.weights[0].data
            decay = self._recipe.sparsity / len(self._frauds)
            first.copy_(functional.softshrink(first, decay * self._recipe.learning_rate))

        self._steps += 1
        if self._recipe.averaging:
            # A short memory at first, so that the random start is soon forgotten.
            share = max(1 - self._recipe.averaging, 9 / (10 + self._steps))
            for mean, weight in zip(self._average.parameters(), self._ensemble.parameters(), strict=True):
                mean.lerp_(weight.detach(), share)
