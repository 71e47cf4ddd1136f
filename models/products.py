"""Matrix products for inference, which often has only a few rows."""

import numpy as np
import torch

from ..compiled import HAS_COMPILER, Contiguous, Matrix, Out, compiled
from .hardware import Array, clipped

FEW_ROWS = 48


def product(inputs: Array, weights: Array) -> Array:
    """(rows, channels) @ (channels, units), in float32. The weights are contiguous.

    A few rows cost what it takes to fetch the weights. But most ramps are 0, and so are half of a ReLU's
    outputs, and a loop need not fetch theirs. Many rows go to torch, for NumPy would start more threads.
    """
    if not isinstance(inputs, np.ndarray):
        return inputs @ weights
    if len(inputs) > FEW_ROWS or not HAS_COMPILER:
        return (torch.from_numpy(inputs) @ torch.from_numpy(weights)).numpy()
    sums = np.zeros((len(inputs), weights.shape[1]), np.float32)
    _add_product(inputs, weights, sums)
    return sums


def relu(values: Array) -> Array:
    """In place."""
    return clipped(values, 0.0, np.inf)


@compiled
def _add_product(
    inputs: Matrix[np.float32],
    weights: Contiguous[Matrix[np.float32]],
    sums: Out[Contiguous[Matrix[np.float32]]],
) -> None:
    for channel in range(len(weights)):
        for row in range(len(inputs)):
            value = inputs[row, channel]
            if value != 0:
                for unit in range(weights.shape[1]):
                    sums[row, unit] += value * weights[channel, unit]
