"""Concrete dropout (Gal, Hron and Kendall, 2017): each layer of each member learns its own dropout rate."""

from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from dubio.models.data.examples import TrainingBatch
from dubio.models.training.fine_tuning import draw_evenly, enriched

TEMPERATURE, LENGTH_SCALE = 0.1, 0.01
EPOCHS, ROWS_AT_ONCE = 2, 4096


class ConcreteDropout(nn.Module):
    """It starts from a trained model, and trains its weights and rates together."""

    def __init__(self, model):
        super().__init__()
        self.model, self.ensemble = model, deepcopy(model.ensemble)
        shape = len(self.ensemble.weights) - 1, model.members, 1, 1
        self.logits = nn.Parameter(torch.full(shape, self.ensemble.architecture.dropout).logit())

    def fit(self, examples, recipe, rng):
        weights, enrichment = enriched(examples.weights, examples.is_fraud, recipe)
        epoch = int(examples.is_fraud.sum()) * (1 + recipe.genuine_per_fraud)
        rows = rng.permutation(draw_evenly(weights, max(EPOCHS * epoch, recipe.least_tuning_draws), rng))
        groups = [{"params": self.ensemble.parameters(), "lr": 1e-4}, {"params": [self.logits], "lr": 0.05}]
        optimizer = torch.optim.Adam(groups, fused=True)
        self.ensemble.multiply_odds(enrichment)
        for batch in np.array_split(rows, len(rows) // recipe.batch_size):
            logits = self.after(self.first_layer(examples.features[batch]))
            truth = torch.tensor(examples.is_fraud[batch]).float().expand_as(logits)
            misfit = functional.binary_cross_entropy_with_logits(logits, truth) * len(logits)
            optimizer.zero_grad()
            (misfit + self.divergence() / epoch).backward()
            optimizer.step()
        self.ensemble.multiply_odds(1 / enrichment)
        return self

    def divergence(self):
        """From the prior: the size of the weights, less the entropy of the masks."""
        return sum(
            (LENGTH_SCALE**2 * layer.square().sum((1, 2), keepdim=True) / (1 - rates)).sum()
            - layer.shape[1] * (torch.special.entr(rates) + torch.special.entr(1 - rates)).sum()
            for layer, rates in zip(list(self.ensemble.weights)[1:], self.logits.sigmoid(), strict=True)
        )

    def first_layer(self, features):
        batch = TrainingBatch.of(features, np.zeros(len(features), bool), self.model.vocabulary)
        numeric, codes = torch.from_numpy(batch.numeric), torch.from_numpy(batch.codes)
        return self.ensemble.first_layer(self.model.encoder(numeric, codes), codes)

    def after(self, hidden, one_mask=False):
        for layer, rate in enumerate(self.logits, 1):
            noise = torch.rand_like(hidden[:, :1] if one_mask else hidden).logit(1e-7)
            kept = hidden * ((-(rate + noise) / TEMPERATURE).sigmoid() / (1 - rate.sigmoid()))
            logits = torch.baddbmm(self.ensemble.biases[layer], kept, self.ensemble.weights[layer])
            hidden = logits.relu()
        return logits.squeeze(2)

    @torch.no_grad()
    def passes(self, features, count):
        """(members × count, rows)"""
        chunks = (features[start : start + ROWS_AT_ONCE] for start in range(0, len(features), ROWS_AT_ONCE))
        firsts = map(self.first_layer, chunks)
        return torch.hstack(
            [torch.cat([self.after(one, one_mask=True) for _ in range(count)]) for one in firsts]
        )
