"""Labelled rows: as features to learn from or judge by, and encoded as a training batch."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import Bools, Floats, Ints, Texts
from .categories import Vocabulary
from .features import Features, OptionalGroup, Rows


@dataclass(frozen=True)
class Examples:
    """Labelled and weighted rows, for training or evaluation."""

    features: Features
    is_fraud: Bools
    weights: Floats
    """How many payments each row stands for; above zero."""
    fraud_types: Texts

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(
            self.features[rows], self.is_fraud[rows], self.weights[rows], self.fraud_types[rows]
        )


@dataclass(frozen=True)
class TrainingBatch:
    """Training rows with their categories as integer codes, and hard or soft targets."""

    numeric: Floats  # (rows, numeric), float32
    codes: Ints  # (rows, categorical)
    targets: Floats  # (rows,): 1 for fraud, 0 for genuine, or a teacher's probability
    optional: tuple[OptionalGroup, ...] = ()

    @classmethod
    def of(cls, features: Features, is_fraud: Bools, vocabulary: Vocabulary) -> Self:
        numeric, codes = np.array(features.numeric), vocabulary.encode(features.categorical)
        return cls(numeric, codes, is_fraud.astype(np.float32), features.schema.optional)

    @property
    def columns(self) -> tuple[Floats, Ints, Floats]:
        return self.numeric, self.codes, self.targets

    def __len__(self) -> int:
        return len(self.targets)

    def followed_by(self, more: Self) -> Self:
        return type(self)(
            np.concatenate([self.numeric, more.numeric]),
            np.concatenate([self.codes, more.codes]),
            np.concatenate([self.targets, more.targets]),
            self.optional,
        )
