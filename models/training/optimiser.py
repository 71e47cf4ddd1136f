"""Gradient descent on a model's networks, a batch at a time."""

from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ...arrays import Ints
from ..data.categories import UNKNOWN
from ..data.examples import TrainingBatch
from ..ensemble.model import Model
from .augmentation import hidden_cells
from .recipes import Recipe


class Optimiser:
    """Trains all members side by side on the same batches. Dropout comes from torch's global generator.

    The caller draws frauds more often than they occur, which changes their odds by a known factor,
    `enrichment`. `model` undoes that.
    """

    def __init__(
        self,
        start: Model,
        real: TrainingBatch,
        augmented: TrainingBatch,
        enrichment: float,
        recipe: Recipe,
        rng: np.random.Generator,
        device: torch.device,
    ) -> None:
        self._start, self._recipe, self._enrichment, self._rng = start, recipe, enrichment, rng
        self._encoder = start.encoder.to(device)
        frauds, self._real = int(real.targets.sum()), len(real)
        training_rows = real.followed_by(augmented) if recipe.taught else real
        self._numeric, self._codes, self._targets = (
            torch.from_numpy(np.ascontiguousarray(column)).to(device) for column in training_rows.columns
        )
        self._optional = real.optional
        self._shrinkage = recipe.learning_rate * recipe.sparsity / frauds

        self._ensemble = deepcopy(start.ensemble).to(device).train()
        self._ensemble.multiply_odds(enrichment)
        self._average = deepcopy(self._ensemble).requires_grad_(False)
        layers: dict[str, Any] = {"params": [*self._ensemble.weights, *self._ensemble.biases]}
        # Decay would wipe out the embedding of a rare category between two of its rows.
        embeddings = {"params": [self._ensemble.embeddings], "weight_decay": 0}
        embeddings["lr"] = recipe.learning_rate * recipe.embedding_pace
        self._optimizer = torch.optim.AdamW(
            [layers, embeddings], recipe.learning_rate, weight_decay=recipe.weight_decay, fused=True
        )
        self._steps = 0

    def run(self, rows: Ints) -> None:
        """Learn from these real rows, and the recipe's share of augmented ones, in random order."""
        augmented = self._rng.choice(
            np.arange(self._real, len(self._targets)), int(self._recipe.taught * len(rows))
        )
        rows = self._rng.permutation(np.concatenate([rows, augmented]))
        batches = -(-len(rows) // self._recipe.batch_size)
        for batch in torch.from_numpy(rows).to(self._targets.device).tensor_split(batches):
            self._step(batch)

    def model(self) -> Model:
        """A copy of the model as it stands, on the CPU."""
        ensemble = deepcopy(self._average if self._recipe.averaging else self._ensemble).cpu().eval()
        ensemble.multiply_odds(1 / self._enrichment)
        return replace(self._start, ensemble=ensemble.requires_grad_())

    def _step(self, rows: Tensor) -> None:
        numeric, codes = self._numeric[rows], self._codes[rows]
        if self._optional:
            unknown = torch.from_numpy(hidden_cells(self._optional, numeric.shape, self._rng))
            numeric.masked_fill_(unknown.to(numeric.device) & (rows < self._real)[:, None], torch.nan)
        inputs = self._encoder(numeric, codes)
        hidden = torch.rand(codes.shape, device=codes.device) < self._recipe.category_dropout
        logits = self._ensemble(inputs, codes.masked_fill(hidden, UNKNOWN))
        losses = functional.binary_cross_entropy_with_logits(
            logits, self._targets[rows].expand_as(logits), reduction="none"
        )
        self._optimizer.zero_grad()
        # A sum over members gives each the gradient that it would get alone.
        losses.mean(1).sum().backward()  # type: ignore[no-untyped-call]
        self._optimizer.step()

        if self._shrinkage:
            first = self._ensemble.weights[0].data
            first.copy_(functional.softshrink(first, self._shrinkage))

        self._steps += 1
        if self._recipe.averaging:
            # A short memory at first, so that the start is soon forgotten.
            share = max(1 - self._recipe.averaging, 9 / (10 + self._steps))
            for mean, weight in zip(self._average.parameters(), self._ensemble.parameters(), strict=True):
                mean.lerp_(weight.detach(), share)
