"""Embedding networks, under which payments of one kind lie together: (rows, inputs) -> (rows, 256)."""

from typing import Literal

import torch
from torch import Tensor, nn

EncoderName = Literal["mlp", "resnet"]

DIMENSIONS = 256


class Perceptron(nn.Module):
    """The default encoder: one hidden layer beside a rotation of the weighted inputs.

    The rotation is never trained, and so keeps what no known fraud has used.
    """

    HIDDEN = 64
    SCALE = 10
    """Of `log_weights`, as bundles store them."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.log_weights = nn.Parameter(torch.zeros(inputs))
        self.straight = nn.Linear(inputs, DIMENSIONS, bias=False).requires_grad_(False)
        self.first, self.second = nn.Linear(inputs, self.HIDDEN), nn.Linear(self.HIDDEN, DIMENSIONS)
        nn.init.orthogonal_(self.straight.weight)
        nn.init.zeros_(self.second.weight)

    @property
    def input_weights(self) -> Tensor:
        return (self.SCALE * self.log_weights).exp()

    def forward(self, inputs: Tensor) -> Tensor:
        weighted = inputs * self.input_weights
        embeddings: Tensor = self.straight(weighted) + self.second(self.first(inputs).relu())
        return embeddings


class ResNet34(nn.Sequential):
    """The paper's ResNet-34, in one dimension and a quarter as wide.

    Columns have no order, so a layer learns one.
    """

    STAGES = ((16, 3), (32, 4), (64, 6), (128, 3))
    """Channels and blocks."""
    LENGTH = 16

    def __init__(self, inputs: int) -> None:
        channels = self.STAGES[0][0]
        layers = [nn.Linear(inputs, channels * self.LENGTH), nn.Unflatten(1, (channels, self.LENGTH))]
        for wider, blocks in self.STAGES:
            layers += [_Block(channels, wider), *(_Block(wider, wider) for _ in range(blocks - 1))]
            channels = wider
        super().__init__(*layers, nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(channels, DIMENSIONS))


class _Block(nn.Module):
    """Normalised within a row: a batch's statistics would make a score depend on its neighbours."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.shortcut = nn.Identity() if stride == 1 else nn.Conv1d(inputs, outputs, 1, stride)
        self.residual = nn.Sequential(
            nn.Conv1d(inputs, outputs, 3, stride, padding=1, bias=False),
            nn.GroupNorm(1, outputs),
            nn.ReLU(),
            nn.Conv1d(outputs, outputs, 3, padding=1, bias=False),
            last := nn.GroupNorm(1, outputs),
        )
        nn.init.zeros_(last.weight)  # each block starts as its shortcut, so that a short training is enough

    def forward(self, signal: Tensor) -> Tensor:
        summed: Tensor = self.shortcut(signal) + self.residual(signal)
        return summed.relu()


ENCODERS: dict[EncoderName, type[Perceptron | ResNet34]] = {"mlp": Perceptron, "resnet": ResNet34}
