"""How a bank's ensemble and few-shot learner lie in the arrays that a federation averages.

Banks do not tell each other their categories. A category's embedding starts as its signature, which all
compute alike, and what training adds to that is kept in the row of a table that its name hashes to.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from ...arrays import Floats, Ints
from ..data.categories import Vocabulary, signatures
from ..data.encoding import PiecewiseEncoder
from ..ensemble.model import Model
from ..ensemble.network import Architecture, Ensemble
from ..fewshot.learner import IGNORED, Learner
from ..hardware import CPU, seeded
from .averaging import Weights
from .bank_profile import Description

# Part of the charter's format, and so not taken from a recipe that a later release may change.
WIDTHS, EMBEDDING, DROPOUT, PASSES = (256, 128), 16, 0.2, 16
FEWEST_BUCKETS, MOST_BUCKETS = 512, 16_384

SHARED_ODDS = 0.01
"""The odds of fraud that the shared weights are meant for. Each bank corrects them to its own."""

ABSENT = 1e-3
"""A bank's weight in the buckets that it does not use.

Above 0, so that they outlast a round without users.
"""


@dataclass(frozen=True)
class Layout:
    """The shared model's architecture, which converts between networks and the arrays that are averaged."""

    description: Description
    members: int
    buckets: int
    seed: int

    @classmethod
    def of(cls, description: Description, members: int, seed: int) -> Self:
        return cls(description, members, min(FEWEST_BUCKETS + 2 * description.categories, MOST_BUCKETS), seed)

    @cached_property
    def encoding(self) -> PiecewiseEncoder:
        return _encoding(self.description, "edges")

    @cached_property
    def tail_encoding(self) -> PiecewiseEncoder:
        return _encoding(self.description, "tail_edges")

    def starting_weights(self) -> Weights:
        nothing = Vocabulary([()] * len(self.description.conventions.categorical))
        with seeded(self.seed, CPU.device):
            ensemble, learner = self._ensemble(nothing), self._learner()
        ensemble.multiply_odds(SHARED_ODDS)
        layers = arrays_of("ensemble", ensemble)
        momentum = {f"momentum.{name}": np.zeros_like(layer) for name, layer in layers.items()}
        table = np.zeros((self.buckets, self.members, EMBEDDING), np.float32)
        categories = {"categories.sum": table, "categories.say": np.ones((self.buckets, 1, 1), np.float32)}
        return layers | momentum | categories | arrays_of("learner", learner)

    def model(self, weights: Weights, vocabulary: Vocabulary) -> Model:
        starts, buckets = self._categories(vocabulary)
        ensemble = self._ensemble(vocabulary).eval()
        embeddings = torch.from_numpy(starts + _table(weights)[buckets])
        ensemble.load_state_dict(_tensors("ensemble", weights) | {"embeddings": embeddings})
        return Model(
            vocabulary=vocabulary, encoder=self.encoding, ensemble=ensemble, passes=PASSES, seed=self.seed
        )

    def learner(self, weights: Weights) -> Learner:
        learner = self._learner()
        learner.load_state_dict(_tensors("learner", weights))
        return learner

    def weights(self, before: Weights, model: Model, learner: Learner, momentum: float) -> Weights:
        """What a bank sends, having trained these from `before`. Whatever the coordinator needs is a mean.

        So the bank itself adds the momentum of earlier rounds, and weighs each bucket by its say in it.
        """
        sent = arrays_of("learner", learner)
        for name, layer in arrays_of("ensemble", model.ensemble).items():
            sent[name] = layer + momentum * before[f"momentum.{name}"]
            sent[f"momentum.{name}"] = sent[name] - before[name]

        starts, buckets = self._categories(model.vocabulary)
        table, say = _table(before), np.full_like(before["categories.say"], ABSENT)
        np.add.at(table, buckets, model.ensemble.embeddings.detach().numpy() - starts - table[buckets])
        say[buckets] = 1
        return sent | {"categories.sum": table * say, "categories.say": say}

    def _categories(self, vocabulary: Vocabulary) -> tuple[Floats, Ints]:
        """For each code in turn, its starting embedding and its bucket."""
        assert vocabulary.categories is not None, "a bank fits its vocabulary anew for each round"
        features = zip(self.description.conventions.categorical, vocabulary.categories, strict=True)
        # No category is empty, and no feature's name holds a line break.
        names = [
            f"{self.seed}\n{feature}{code}"
            for feature, known in features
            for code in ("", "\n", *(f"\n{category}" for category in known))
        ]
        starts = signatures(names, self.members * EMBEDDING).reshape(-1, self.members, EMBEDDING)
        return starts, np.array([crc32(name.encode()) % self.buckets for name in names], np.int64)

    def _ensemble(self, vocabulary: Vocabulary) -> Ensemble:
        return Ensemble(
            Architecture(
                inputs=self.encoding.channels,
                categories=vocabulary.sizes,
                embedding=EMBEDDING,
                widths=(WIDTHS,) * self.members,
                dropout=DROPOUT,
            )
        )

    def _learner(self) -> Learner:
        return Learner(self.tail_encoding, len(self.description.conventions.categorical))


def _table(weights: Weights) -> Floats:
    table: Floats = weights["categories.sum"] / weights["categories.say"].clip(min=ABSENT / 2)
    return table


def arrays_of(owner: str, network: nn.Module) -> Weights:
    state = network.state_dict()
    return {f"{owner}.{name}": tensor.numpy() for name, tensor in state.items() if name != "embeddings"}


def _tensors(owner: str, weights: Weights) -> dict[str, Tensor]:
    prefix = f"{owner}."
    return {
        name.removeprefix(prefix): torch.tensor(w) for name, w in weights.items() if name.startswith(prefix)
    }


def _encoding(description: Description, edges: Literal["edges", "tail_edges"]) -> PiecewiseEncoder:
    scales, ignored = description.scales.values(), IGNORED if edges == "tail_edges" else ()
    return PiecewiseEncoder.of(
        [scale.median for scale in scales],
        [scale.size for scale in scales],
        [np.inf if name in ignored else scale.spread or np.inf for name, scale in description.scales.items()],
        [feature for feature, scale in enumerate(scales) if scale.has_gaps],
        [np.unique(np.array(getattr(scale, edges) or [scale.median], np.float32)) for scale in scales],
    )
