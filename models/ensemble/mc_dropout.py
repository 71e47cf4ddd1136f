"""Monte Carlo dropout over an ensemble, as batched matrix products in bounded memory.

Against a loop over members and passes, this does less work: the first layer, which no mask touches, is
computed once per member, and the masks are drawn once and shared by all rows. A score therefore depends
neither on its batch nor on the hour.
"""

import itertools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..hardware import Hardware, local, local_weights
from ..products import product
from .network import Architecture, Ensemble

ALIGNMENT = 8
"""Layers are padded to a multiple of this many units, without which a GPU's matrix units stay idle."""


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
    """Runs dropout passes of the first `members` members. With no passes, each runs once without dropout."""

    def __init__(self, ensemble: Ensemble, members: int, passes: int, seed: int, hardware: Hardware) -> None:
        architecture, device, dtype = ensemble.architecture, hardware.device, hardware.dtype
        on_inputs, self._on_embeddings = ensemble.split_first_weights()
        self._ensemble, self._first_biases = ensemble, ensemble.biases[0].detach()
        self._on_inputs = local_weights(on_inputs.transpose(0, 1).flatten(1))  # (channels, members × units)
        self._widths = np.array(architecture.widths[:members])  # (members, layers)
        self._widths += -self._widths % ALIGNMENT

        masks = draw_masks(architecture, max(passes, 1), seed)
        scale = 1 / (1 - architecture.dropout) if passes else 1
        if not passes:
            masks = [torch.ones_like(mask) for mask in masks]
        self._masks = [_aligned(mask.to(device, dtype), 1) for mask in masks]
        # Dropout's scale goes into the weights, so that a mask is only zeros and ones.
        *weights, last = (weight.detach() * scale for weight in list(ensemble.weights)[1:])
        self._weights = [_aligned(weight.to(dtype), 2) for weight in weights]
        self._biases = [_aligned(bias.detach().to(dtype), 1) for bias in list(ensemble.biases)[1:-1]]
        self._last = _aligned(last.mT, 1) * self._masks[-1].float(), ensemble.biases[-1].detach()

    def first_layer(self, inputs: Tensor, codes: Tensor) -> Tensor:
        """(rows, channels) and (rows, features) -> (members, rows, units)."""
        sums = torch.as_tensor(product(local(inputs), self._on_inputs))
        first = sums.view(len(sums), len(self._first_biases), -1).transpose(0, 1).contiguous()
        first = self._ensemble.embedded_into(first.add_(self._first_biases), codes, self._on_embeddings)
        first = first[: len(self._widths)].relu_()
        return _aligned(first.to(self._masks[0].dtype), 1)

    def logits(self, first: Tensor, passes: range, tile: int) -> Tensor:
        """(members, rows, units) -> (members, passes, rows), holding about `tile` activations at once."""
        members, rows, _ = first.shape
        logits = first.new_empty(members, len(passes), rows, dtype=torch.float32)
        passes_in_tile = max(1, tile // (rows * int(self._widths.max())))
        members_in_tile = max(1, passes_in_tile // len(passes))
        for some, part in itertools.product(
            _slices(members, members_in_tile), _slices(len(passes), passes_in_tile)
        ):
            logits[some, part] = self._run(first, some, slice(passes[part].start, passes[part].stop))
        return logits.add_(self._last[1][:members])

    def _run(self, first: Tensor, members: slice, passes: slice) -> Tensor:
        units = self._widths[members].max(0).tolist()  # padding that all these members share is skipped
        hidden = first[members, None, :, : units[0]]  # (members, passes, rows, units)
        for layer, (weights, biases) in enumerate(zip(self._weights, self._biases, strict=True)):
            inputs, outputs = units[layer : layer + 2]
            mask, weight = self._masks[layer][members, passes, :inputs], weights[members, :inputs, :outputs]
            hidden = _masked_layer(hidden, mask, weight, biases[members, :, :outputs]).relu_()
        last = self._last[0][members, passes, None, : units[-1]]
        return (last @ hidden.float().mT).squeeze(2)


def _masked_layer(hidden: Tensor, mask: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """(hidden × mask) @ weight + bias. The mask can go on either factor, and goes on the smaller.

    (members, 1 or passes, rows, inputs), (members, passes, inputs), (members, inputs, outputs),
    (members, 1, outputs) -> (members, passes, rows, outputs)
    """
    rows, outputs = hidden.shape[2], weight.shape[2]
    if rows > outputs and len(hidden) == 1:
        return (hidden @ (mask[..., None] * weight[:, None])).add_(bias[:, None])
    masked = (hidden * mask[:, :, None]).flatten(1, 2)
    return torch.unflatten(torch.baddbmm(bias, masked, weight), 1, (-1, rows))


def _aligned(tensor: Tensor, dimensions: int) -> Tensor:
    """With zeros added to its last dimensions."""
    padding = [side for size in tensor.shape[: -dimensions - 1 : -1] for side in (0, -size % ALIGNMENT)]
    return functional.pad(tensor, padding) if any(padding) else tensor


def _slices(total: int, most: int) -> list[slice]:
    return [slice(start, min(start + most, total)) for start in range(0, total, most)]
