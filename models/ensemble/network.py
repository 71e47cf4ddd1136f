"""The members of an ensemble, stacked so that one matrix product serves them all."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """The shape of an ensemble: its inputs, embeddings, layer widths and dropout rate."""

    inputs: int
    """Channels of the encoded features."""
    categories: tuple[int, ...]
    """For each embedded feature, how many codes it has."""
    embedding: int
    widths: tuple[tuple[int, ...], ...]
    """For each member, the units of each hidden layer."""
    dropout: float

    @property
    def members(self) -> int:
        return len(self.widths)


class Ensemble(nn.Module):
    """Independent ReLU networks, each with its own embeddings, that each give one logit of fraud.

    Members narrower than the widest are padded with units whose weights are zero both ways. No gradient
    reaches such a unit, so it stays silent through training.
    """

    offsets: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        members, categories = architecture.members, architecture.categories
        self.register_buffer("offsets", torch.tensor((0, *categories)).cumsum(0)[:-1], persistent=False)
        self.embeddings = nn.Parameter(torch.randn(sum(categories), members, architecture.embedding))

        inputs = architecture.inputs + len(categories) * architecture.embedding
        units = torch.tensor([(inputs, *widths, 1) for widths in architecture.widths]).T  # (layers, members)
        self.weights = nn.ParameterList(_starting_weights(ins, outs) for ins, outs in pairwise(units))
        self.biases = nn.ParameterList(torch.zeros(members, 1, int(outs.max())) for outs in units[1:])

    def first_layer(self, inputs: Tensor, codes: Tensor) -> Tensor:
        """What no dropout touches: (rows, channels) and (rows, features) -> (members, rows, units)."""
        inputs = inputs.expand(self.architecture.members, -1, -1)
        on_inputs, on_embeddings = self.split_first_weights()
        return self.embedded_into(
            torch.baddbmm(self.biases[0], inputs, on_inputs), codes, on_embeddings
        ).relu_()

    def split_first_weights(self) -> tuple[Tensor, ...]:
        """Those on the channels and those on the embeddings: (members, their number, units)."""
        channels = self.architecture.inputs
        return tuple(self.weights[0].split_with_sizes((channels, self.weights[0].shape[1] - channels), dim=1))

    def embedded_into(self, hidden: Tensor, codes: Tensor, on_embeddings: Tensor) -> Tensor:
        """Add the categories' part of the first layer, in place."""
        if not self.architecture.categories:
            return hidden
        embedded = functional.embedding(codes + self.offsets, self.embeddings.flatten(1))
        embedded = torch.unflatten(embedded, 2, (len(hidden), -1)).permute(2, 0, 1, 3).flatten(2)
        return hidden.baddbmm_(embedded, on_embeddings)

    @torch.no_grad()
    def first_weights(self) -> tuple[Tensor, Tensor]:
        """What each channel and each code adds to the first layers: (their number, members × units)."""
        architecture = self.architecture
        sizes = architecture.inputs, *[architecture.embedding] * len(architecture.categories)
        on_inputs, *on_embeddings = self.weights[0].split_with_sizes(sizes, dim=1)
        on_inputs = on_inputs.transpose(0, 1)
        embeddings = self.embeddings.split_with_sizes(architecture.categories)
        on_codes = [
            torch.einsum("cme,meu->cmu", *pair) for pair in zip(embeddings, on_embeddings, strict=True)
        ]
        return on_inputs.flatten(1), torch.cat([on_inputs[:0], *on_codes]).flatten(1)

    def forward(self, inputs: Tensor, codes: Tensor) -> Tensor:
        """Logits, (members, rows), with fresh dropout while training and none otherwise."""
        hidden = self.first_layer(inputs, codes)
        for layer in range(1, len(self.weights)):
            kept = _drop_out(hidden, self.architecture.dropout) if self.training else hidden
            logits = torch.baddbmm(self.biases[layer], kept, self.weights[layer])
            hidden = logits.relu()
        return logits.squeeze(2)

    @torch.no_grad()
    def multiply_odds(self, factor: float) -> None:
        self.biases[-1].add_(math.log(factor))

    @torch.no_grad()
    def with_codes(self, categories: tuple[int, ...]) -> "Ensemble":
        """A copy in which each feature has this many codes. The new ones are embedded at random."""
        grown = Ensemble(replace(self.architecture, categories=categories))
        for known, start in zip(
            self.embeddings.split_with_sizes(self.architecture.categories), grown.offsets, strict=True
        ):
            grown.embeddings[start : start + len(known)] = known
        grown.load_state_dict(self.state_dict() | {"embeddings": grown.embeddings})
        return grown

    @torch.no_grad()
    def first_members(self, members: int) -> "Ensemble":
        """A copy of some members, of an ensemble whose members are equally wide."""
        part = Ensemble(replace(self.architecture, widths=self.architecture.widths[:members]))
        for theirs, mine in zip(part._by_member(), self._by_member(), strict=True):
            theirs.copy_(mine[:members])
        return part

    @torch.no_grad()
    def replace_first_members(self, part: "Ensemble") -> None:
        for theirs, mine in zip(part._by_member(), self._by_member(), strict=True):
            mine[: len(theirs)] = theirs

    def _by_member(self) -> list[Tensor]:
        return [self.embeddings.transpose(0, 1), *self.weights, *self.biases]


def _drop_out(hidden: Tensor, share: float) -> Tensor:
    """Dropout from 16 random bits a unit. On a CPU, torch's own spends a third of a step on its draws."""
    words = torch.empty(hidden.numel() // 4 + 1, dtype=torch.int64, device=hidden.device)
    draws = words.random_(-(2**63), None).view(torch.int16)[: hidden.numel()].view_as(hidden)
    kept = draws.float().ge_(share * 2**16 - 2**15)
    return hidden * kept.div_(1 - share)


def _starting_weights(inputs: Tensor, outputs: Tensor) -> Tensor:
    """Uniform within 1/√inputs, as in `nn.Linear`: units per member -> (members, inputs, outputs)."""
    weights = torch.zeros(len(inputs), int(inputs.max()), int(outputs.max()))
    for member, (rows, columns) in enumerate(zip(inputs.tolist(), outputs.tolist(), strict=True)):
        weights[member, :rows, :columns].uniform_(-(rows**-0.5), rows**-0.5)
    return weights
