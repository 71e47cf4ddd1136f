"""The passes that have run so far, and how far the rest could still move their verdict."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from .uncertainty import Estimate, entropy

_TINY = 1e-30


@dataclass(frozen=True)
class Tally:
    """Every member has run as many passes as every other."""

    sums: Tensor
    """Over each member's passes, of probability p and entropy h: (members, rows) for p, h, p², ph and h²."""
    passes: int

    @classmethod
    def of(cls, votes: Tensor) -> Self:
        """From probabilities of fraud: (members, passes, rows).

        >>> split = Tally.of(torch.tensor([[[0.0, 0.5]], [[1.0, 0.5]]])).estimate().prediction
        >>> split.entropy.tolist(), split.mutual_information.tolist()
        ([1.0, 1.0], [1.0, 0.0])
        """
        p, h = votes, entropy(votes)
        return cls(torch.stack([term.sum(1) for term in (p, h, p * p, p * h, h * h)]).double(), p.shape[1])

    def __add__(self, more: Self) -> Self:
        return type(self)(self.sums + more.sums, self.passes + more.passes)

    def __getitem__(self, rows: Tensor) -> Self:
        return type(self)(self.sums[:, :, rows], self.passes)

    def estimate(self, remaining: int = 0) -> Estimate:
        """Of the prediction once each member has run its `remaining` passes too.

        The passes are a sample, stratified by member and drawn without replacement. So only their spread
        within a member counts, and the error falls to nothing as they run out.
        """
        p, h, pp, ph, hh = self.sums / self.passes
        fraud = p.mean(0)
        information = (entropy(fraud) - h.mean(0)).clamp(min=0)

        # To first order, a pass adds slope × p - h to the mutual information.
        slope = ((1 - fraud).clamp(min=_TINY) / fraud.clamp(min=_TINY)).log2()
        of_fraud = (pp - p * p).mean(0)
        of_information = slope**2 * of_fraud + (hh - h * h - 2 * slope * (ph - p * h)).mean(0)
        unseen = remaining / (self.passes + remaining) / (len(p) * max(self.passes - 1, 1))
        errors = (unseen * torch.stack([of_fraud, of_information])).clamp(min=0).sqrt()
        errors /= torch.stack([fraud * (1 - fraud), information]).clamp(min=_TINY)
        return Estimate(*torch.cat([torch.stack([fraud, information]), errors]).cpu().numpy())
