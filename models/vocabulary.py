"""Categories as integer codes."""

from collections import Counter
from collections.abc import Sequence
from itertools import repeat
from typing import Self

import numpy as np

from .arrays import Ints, Texts

MISSING, UNKNOWN, FIRST_KNOWN = 0, 1, 2

MOST_CATEGORIES = 20_000
"""Of one feature. The rarest beyond these are unknown, which bounds the size of a model."""


class Vocabulary:
    """The categories that training saw often enough, for each categorical feature."""

    def __init__(self, categories: Sequence[Sequence[str]]) -> None:
        self.categories = tuple(tuple(known) for known in categories)
        self._codes = [
            {None: MISSING} | {name: code for code, name in enumerate(known, start=FIRST_KNOWN)}
            for known in categories
        ]

    @classmethod
    def fit(cls, categorical: Texts, least_count: int) -> Self:
        commonest = (Counter(filter(None, column)).most_common(MOST_CATEGORIES) for column in categorical.T)
        return cls([sorted(name for name, count in counts if count >= least_count) for counts in commonest])

    def extended(self, categorical: Texts, least_count: int) -> Self:
        """With the categories that are common in these rows too. No code changes."""
        common = self.fit(categorical, least_count).categories
        merged = (dict.fromkeys(old + new) for old, new in zip(self.categories, common, strict=True))
        return type(self)([list(names)[:MOST_CATEGORIES] for names in merged])

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(len(known) + FIRST_KNOWN for known in self.categories)

    def encode(self, categorical: Texts) -> Ints:
        """(rows, features) of text -> (rows, features) of codes.

        >>> Vocabulary([["atm", "web"]]).encode(np.array([["web"], [None], ["app"]])).ravel().tolist()
        [3, 0, 1]
        """
        codes = np.empty(categorical.shape, dtype=np.int64)
        for feature, known in enumerate(self._codes):
            codes[:, feature] = list(map(known.get, categorical[:, feature].tolist(), repeat(UNKNOWN)))
        return codes
