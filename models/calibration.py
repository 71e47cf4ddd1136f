"""Making probabilities mean what they say."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional


@dataclass(frozen=True)
class Calibration:
    """Platt scaling inside the mean over passes: each logit z becomes slope × z + shift."""

    slope: float = 1
    shift: float = 0
    loss: float = 0
    """The log loss that is left on the rows it was fitted to, in nats per row."""

    PRIOR = 10.0
    """Nats against a squared step away from no change: with few frauds, little is changed."""

    @classmethod
    def fit(cls, logits: Tensor, is_fraud: Tensor) -> Self:
        """From logits of (passes, rows) and labels of (rows,)."""
        # About the frauds' own scores, where slope and shift are least entangled.
        pivot = logits[:, is_fraud].mean().item()
        signs = is_fraud * 2.0 - 1
        centred = (logits - pivot) * signs
        change = torch.zeros(2, requires_grad=True)  # log of the slope, and shift at the pivot
        optimizer = torch.optim.LBFGS([change], max_iter=12, line_search_fn="strong_wolfe")

        def log_loss() -> Tensor:
            right = functional.logsigmoid(centred * change[0].exp() + (pivot + change[1]) * signs)
            return torch.tensor(len(logits)).log() - right.logsumexp(0).mean()

        def objective() -> Tensor:
            optimizer.zero_grad()
            cost = (log_loss() * len(signs) + cls.PRIOR * change.square().sum()) / is_fraud.sum()
            cost.backward()  # type: ignore[no-untyped-call]
            return cost

        optimizer.step(objective)  # type: ignore[no-untyped-call]
        slope = change[0].exp().item()
        return cls(slope, pivot * (1 - slope) + change[1].item(), log_loss().item())
