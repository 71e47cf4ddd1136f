"""Episodes for meta-learning: a few kinds of payment, each with a support set and queries.

A bank knows a handful of fraud types at best, and a learner that met only those would take every new one
for genuine. So most kinds are made up: the rows that are nearest to one row on a few of its rarer traits.
"""

from dataclasses import dataclass

import numpy as np

from ...arrays import Bools, Floats, Ints, Texts
from ..data.examples import Examples
from ..data.features import Features

WAYS = 16
MEMBERS = 14
"""The rows of each kind in an episode: its support, and the rest as queries."""
MOST_SHOTS = 10
BYSTANDERS = 160
"""Queries that are random genuine rows."""
POOL = 10_000
"""Of each class, the latest frauds and random genuine rows that kinds are made of."""
TYPED, AMONG_FRAUDS = 0.1, 0.3
"""The shares of kinds that are a known type, and that are made up of frauds alone."""
FEWEST_TRAITS, MOST_TRAITS = 2, 4
LARGEST_KIND = 300
UNLIKE = 3
"""The distance of two categories, and the most that one number can add, in logits of its rank."""
RAREST = 0.01


@dataclass(frozen=True)
class Episode:
    """One few-shot training task: the rows of several kinds, and genuine bystanders."""

    features: Features
    """`MEMBERS` rows for each of `WAYS` kinds, and then the bystanders."""
    belongs: Bools
    """(rows, kinds), for kinds overlap."""
    shots: int
    """The first so many members of a kind are its support."""


class Episodes:
    """Samples episodes from labelled rows, with known fraud types and synthetic kinds as classes."""

    def __init__(self, examples: Examples, rng: np.random.Generator) -> None:
        frauds = np.flatnonzero(examples.is_fraud)[-POOL:]
        genuine = rng.permutation(np.flatnonzero(~examples.is_fraud))[:POOL]
        self._rng, self._frauds = rng, len(frauds)
        self._pool = pool = examples.features[np.concatenate([frauds, genuine])]
        traits = [*map(_of_numbers, pool.numeric.T), *map(_of_names, pool.categorical.T)]
        self._places, self._shares = np.stack(traits, axis=1, dtype=np.float32)  # each (features, rows)
        types = examples.fraud_types[frauds]
        self._types = [np.flatnonzero(types == name) for name in sorted(set(types) - {None})]

    def draw(self) -> Episode:
        rng = self._rng
        kinds = [self._kind() for _ in range(WAYS)]
        members = [rng.choice(kind, MEMBERS, replace=len(kind) < MEMBERS) for kind in kinds]
        rows = np.concatenate([*members, self._genuine(BYSTANDERS)])
        belongs = np.column_stack([np.isin(rows, kind) for kind in kinds])
        shots = int(rng.integers(1, MOST_SHOTS, endpoint=True))
        return Episode(self._pool[rows], belongs, shots)

    def traffic(self, rows: int) -> Features:
        return self._pool[self._genuine(rows)]

    def _genuine(self, rows: int) -> Ints:
        return self._rng.integers(self._frauds, len(self._pool), rows)

    def _kind(self) -> Ints:
        rng, chance = self._rng, self._rng.random()
        if chance < TYPED and self._types:
            return self._types[rng.integers(len(self._types))]
        among = self._frauds if chance < TYPED + AMONG_FRAUDS else len(self._pool)
        centre, count = rng.integers(among), rng.integers(FEWEST_TRAITS, MOST_TRAITS, endpoint=True)
        # A race of exponentials draws traits without replacement, each in proportion to its rarity.
        traits = np.argsort(rng.exponential(self._shares[:, centre].clip(min=RAREST)))[:count]
        places = self._places[traits, :among]
        distances = np.square(places - places[:, centre, None]).clip(max=UNLIKE**2).sum(0)
        size = min(max(MEMBERS, int(rng.integers(LARGEST_KIND))), among)
        nearest: Ints = (distances + 1e-6 * rng.random(among)).argpartition(size - 1)[:size]  # ties at random
        return nearest


def _of_numbers(column: Floats) -> tuple[Floats, Floats]:
    """Each row's place, and the share of rows that are as extreme. A gap lies far from every number."""
    gaps = np.isnan(column)
    ordered = np.sort(column[~gaps])
    below, above = ordered.searchsorted(column, "right"), len(ordered) - ordered.searchsorted(column)
    places = np.where(gaps, 100, np.log(below.clip(min=1) / above.clip(min=1)))
    rows = np.where(gaps, gaps.sum(), np.minimum(2 * np.minimum(below, above), len(ordered)))
    return places, rows / len(column)


def _of_names(column: Texts) -> tuple[Floats, Floats]:
    _, codes, counts = np.unique(column.astype(str), return_inverse=True, return_counts=True)
    return codes * float(UNLIKE), counts[codes] / len(column)
