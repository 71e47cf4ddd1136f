"""Monte Carlo dropout over an ensemble, as batched matrix products in bounded memory.

Against a loop over members and passes, this does less work: the first layer, which no mask touches, is
computed once per member, and the masks are drawn once and shared by all rows. A score therefore depends
neither on its batch nor on the hour.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
import torch
from torch import Tensor

from .hardware import Hardware
from .network import Architecture, Ensemble


def draw_masks(architecture: Architecture, passes: int, seed: int) -> list[Tensor]:
    """The units that each pass keeps: for each hidden layer, (members, passes, units) of bool.

    They come from PCG64's raw output, which NumPy keeps the same across its versions and machines, so
    a bundle need only hold the seed. More passes extend the masks of fewer.
    """
    masks = []
    for layer, widths in enumerate(zip(*architecture.widths, strict=True)):
        kept = np.zeros((architecture.members, passes, max(widths)), dtype=bool)
        for member, units in enumerate(widths):
            draws = np.random.PCG64([seed, member, layer]).random_raw((passes, units))
            kept[member, :, :units] = draws >= np.uint64(architecture.dropout * 2**64)
        masks.append(torch.from_numpy(kept))
    return masks


class Sampler:
    """Runs every pass of the first `members` members. With no passes, each runs once without dropout."""

    def __init__(self, ensemble: Ensemble, members: int, passes: int, seed: int, hardware: Hardware) -> None:
        architecture = ensemble.architecture
        self._ensemble, self._tile = ensemble, hardware.tile
        self._widths = np.array(architecture.widths[:members])  # (members, layers)
        self._passes = max(passes, 1)

        masks = draw_masks(architecture, self._passes, seed)
        scale = 1 / (1 - architecture.dropout) if passes else 1
        if not passes:
            masks = [torch.ones_like(mask) for mask in masks]
        self._masks = [mask.to(hardware.device, hardware.dtype).unsqueeze(2) for mask in masks]
        # Dropout's scale goes into the weights, so that a mask is only zeros and ones.
        *weights, last = (weight.detach() * scale for weight in list(ensemble.weights)[1:])
        self._weights = [weight.to(hardware.dtype) for weight in weights]
        self._biases = [bias.detach().to(hardware.dtype) for bias in list(ensemble.biases)[1:-1]]
        self._last = last, ensemble.biases[-1].detach()

    def logits(self, inputs: Tensor, codes: Tensor) -> Iterator[Tensor]:
        """The logits of all passes, as tiles of (some passes, rows)."""
        first = self._ensemble.first_layer(inputs, codes).to(self._masks[0].dtype)
        passes_in_tile = max(1, self._tile // (len(inputs) * int(self._widths.max())))
        member_slices = _slices(len(self._widths), max(1, passes_in_tile // self._passes))
        for members, passes in product(member_slices, _slices(self._passes, passes_in_tile)):
            yield self._run(first, members, passes)

    def _run(self, first: Tensor, members: slice, passes: slice) -> Tensor:
        rows = first.shape[1]
        units = self._widths[members].max(0).tolist()  # padding that all these members share is skipped
        masks = [mask[members, passes, :, :width] for mask, width in zip(self._masks, units, strict=True)]

        hidden = first[members, None, :, : units[0]] * masks[0]  # (members, passes, rows, units)
        for layer, (weight, bias) in enumerate(zip(self._weights, self._biases, strict=True), start=1):
            inputs, outputs = units[layer - 1], units[layer]
            hidden = torch.baddbmm(
                bias[members, :, :outputs], hidden.flatten(1, 2), weight[members, :inputs, :outputs]
            )
            hidden = torch.unflatten(hidden.relu_(), 1, (-1, rows)).mul_(masks[layer])
        weight, bias = self._last
        logits = torch.baddbmm(bias[members], hidden.flatten(1, 2).float(), weight[members, : units[-1]])
        return logits.view(-1, rows)


def _slices(total: int, most: int) -> list[slice]:
    return [slice(start, min(start + most, total)) for start in range(0, total, most)]
