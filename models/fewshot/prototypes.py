"""Class prototypes: each class's pooled support, whitened against the bank's ordinary traffic."""

from dataclasses import dataclass

import torch
from torch import Tensor

SHRINKAGE = 2
"""Covariance shrinkage, times the mean variance: ten cases cannot be trusted where nothing varies."""


@dataclass(frozen=True)
class Prototypes:
    """Each class's mean embedding, and the direction in which it differs from ordinary traffic."""

    centre: Tensor  # (dimensions,): of the traffic
    means: Tensor  # (classes, dimensions), from that centre
    directions: Tensor  # (classes, dimensions): in which each differs from the traffic

    def alignment(self, embeddings: Tensor) -> Tensor:
        """How far each row lies towards each class, in standard deviations of traffic: (rows, classes)."""
        return (embeddings - self.centre) @ self.directions.T


class Background:
    """The mean and covariance of ordinary payments' embeddings.

    What a few cases share counts only so far as the others lack it.
    """

    def __init__(self, embeddings: Tensor) -> None:
        self._centre, self._covariance = embeddings.mean(0), embeddings.T.cov(correction=0)
        floor = SHRINKAGE * self._covariance.diagonal().mean() + 1e-9
        self._precision = (self._covariance + floor * torch.eye(len(self._centre))).inverse()

    def prototypes(self, pooled: Tensor) -> Prototypes:
        """Fisher's discriminant for each of (classes, dimensions)."""
        means = pooled - self._centre
        directions = means @ self._precision
        variances = (directions @ self._covariance * directions).sum(1, keepdim=True)
        return Prototypes(self._centre, means, directions / (variances + 1e-12).sqrt())
