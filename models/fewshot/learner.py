"""The few-shot learner: from features to embeddings, and from those to relation scores."""

import numpy as np
import torch
from torch import Tensor, nn

from ...arrays import Floats
from ..data.categories import signatures
from ..data.encoding import PiecewiseEncoder, quantiles
from ..data.features import Features
from ..data.normalisation import FALSE_WORDS, NORMALISATION, TRUE_WORDS, fold_category
from .encoders import DIMENSIONS, ENCODERS, EncoderName
from .prototypes import Prototypes
from .relation import Relation

SIGNS = 16
"""The hashed signs for each category.

There is no vocabulary, for a new fraud often brings a new device or domain.
"""
TAILS = np.array([0.001, 0.003, 0.01, 0.02, 0.04, 0.08, 0.16, 0.3])
IGNORED = ("day_of_week",)
"""Features that cases share only by being recent.

Each time their day came round, all traffic would resemble them.
"""

ROWS_AT_ONCE = 1024


def tail_encoding(features: Features) -> PiecewiseEncoder:
    """Bins that narrow towards both ends. The ensemble's are fine only where known fraud lies."""
    numeric = features.numeric.copy()
    numeric[:, [name in IGNORED for name in features.schema.numeric]] = 0
    edges = quantiles(numeric, [*TAILS, 0.5, *(1 - TAILS)]).astype(np.float32)
    return PiecewiseEncoder.with_edges(numeric, [np.unique(column) for column in edges.T])


class Learner(nn.Module):
    """The few-shot model: an embedding network and a relation module.

    It is small enough to stay on the CPU.
    """

    def __init__(self, encoding: PiecewiseEncoder, categorical: int, name: EncoderName = "mlp") -> None:
        super().__init__()
        self.encoding, self.name = encoding, name
        self.encoder = ENCODERS[name](encoding.channels + categorical * SIGNS)
        self.relation = Relation()
        self.normalisation = NORMALISATION
        """0 in an older learner, which tells the spellings of a category apart."""

    def inputs(self, features: Features) -> Tensor:
        return torch.from_numpy(self.encoded(features))

    def encoded(self, features: Features) -> Floats:
        numbers, texts = self.encoding(features.numeric.astype(np.float32, copy=False)), features.categorical
        if not texts.shape[1]:
            return numbers
        signs = signatures(texts.ravel().tolist(), SIGNS, _spelled if self.normalisation else str)
        signs = signs.reshape(len(texts), texts.shape[1] * SIGNS) / SIGNS**0.5
        return np.concatenate([numbers, signs], axis=1)

    def forward(self, features: Features) -> Tensor:
        embeddings: Tensor = self.encoder(self.inputs(features))
        return embeddings

    @torch.no_grad()
    def embed(self, features: Features) -> Tensor:
        """(rows, dimensions), in bounded memory."""
        starts = range(0, len(features), ROWS_AT_ONCE)
        chunks = (self(features[start : start + ROWS_AT_ONCE]) for start in starts)
        return torch.cat([torch.empty(0, DIMENSIONS), *chunks])

    def is_sound(self, features: Features) -> bool:
        """Whether it gives numbers that can be computed with. Finite weights alone do not promise that."""
        values = self.embed(features[-ROWS_AT_ONCE:]), *self.relation.parameters()
        return all((value.abs() < 1e6).all() for value in values)

    @torch.no_grad()
    def relate(self, embeddings: Tensor, prototypes: Prototypes) -> Tensor:
        """The logit of each row's relation to each class, in bounded memory: (rows, classes)."""
        chunks = embeddings.tensor_split(len(embeddings) // ROWS_AT_ONCE + 1)
        return torch.cat([self.relation(chunk, prototypes) for chunk in chunks])


def _spelled(name: str) -> str:
    """A learner has no vocabulary to tell which features are yes-or-no, so truth words are always alike."""
    word = fold_category(name)
    return "1" if word in TRUE_WORDS else "0" if word in FALSE_WORDS else word
