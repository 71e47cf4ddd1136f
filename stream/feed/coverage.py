"""How much of a feed a model understands: the features that are missing or unknown, and the unread fields."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ...arrays import Ints
from ...models.bundle import Bundle
from ...models.data.categories import MISSING, UNKNOWN
from ...models.data.features import Features


@dataclass(frozen=True)
class Coverage:
    """Counts over some transactions, for each feature in `names`."""

    names: tuple[str, ...]
    rows: int
    missing: Ints
    unknown: Ints
    """Categories that the model has not learned; 0 for a number."""

    @classmethod
    def of(cls, features: Features, bundle: Bundle) -> Self:
        codes = bundle.model.vocabulary.encode(features.categorical)
        missing = np.concatenate([np.isnan(features.numeric), codes == MISSING], 1).sum(0)
        unknown = np.zeros(len(missing), np.int64)
        unknown[len(features.schema.numeric) :] = (codes == UNKNOWN).sum(0)
        return cls(features.schema.names, len(features), missing, unknown)

    def __add__(self, more: Self) -> Self:
        """Counting starts anew with other features."""
        if more.names != self.names:
            return more
        return type(self)(
            self.names, self.rows + more.rows, self.missing + more.missing, self.unknown + more.unknown
        )

    def shares(self) -> dict[str, dict[str, float]]:
        counts = zip(self.names, self.missing.tolist(), self.unknown.tolist(), strict=True)
        rows = max(self.rows, 1)
        return {name: {"missing": gaps / rows, "unknown": new / rows} for name, gaps, new in counts}
