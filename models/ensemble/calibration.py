"""Probability calibration of the ensemble's logits."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

PRIOR = 1.0
"""The L2 penalty on a departure from no change, in nats: with few frauds, little is changed."""


@dataclass(frozen=True)
class Calibration:
    """Beta calibration (Kull et al., 2017) of each pass: one slope for low logits, another for high.

    One slope will not do. A network that has seen only a sample of the genuine rows has no reason to
    become very sure of fraud, yet it soon becomes too sure of the genuine.
    """

    low_slope: float = 1
    high_slope: float = 1
    shift: float = 0

    def __call__(self, logits: Tensor) -> Tensor:
        return _bend(logits, self.low_slope, self.high_slope, self.shift)

    @classmethod
    def fit(cls, logits: Tensor, is_fraud: Tensor, weights: Tensor | float = 1) -> Self:
        """The best for the mean over passes, from logits of (passes, rows) and labels of (rows,)."""
        change = torch.zeros(3, requires_grad=True)  # the logarithms of the slopes, and the shift
        optimizer = torch.optim.LBFGS([change], max_iter=15, line_search_fn="strong_wolfe")

        def objective() -> Tensor:
            optimizer.zero_grad()
            bent = _bend(logits, change[0].exp(), change[1].exp(), change[2])
            cost = (log_loss(bent, is_fraud, weights) + PRIOR * change.square().sum()) / (
                weights * is_fraud
            ).sum()
            cost.backward()  # type: ignore[no-untyped-call]
            return cost

        optimizer.step(objective)  # type: ignore[no-untyped-call]
        if not change.exp().isfinite().all():  # the search can run away on logits that say next to nothing
            return cls()
        low, high, shift = change.tolist()
        return cls(math.exp(low), math.exp(high), shift)


def log_loss(logits: Tensor, is_fraud: Tensor, weights: Tensor | float = 1) -> Tensor:
    """The log loss of the mean probability over passes, in nats, summed over rows."""
    right = functional.logsigmoid(logits * (is_fraud * 2.0 - 1))
    return (weights * (math.log(len(logits)) - right.logsumexp(0))).sum()


def _bend(logits: Tensor, low: float | Tensor, high: float | Tensor, shift: float | Tensor) -> Tensor:
    return low * logits + (high - low) * functional.softplus(logits) + shift
