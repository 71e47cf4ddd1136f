"""Episodes for meta-learning: a few kinds of payment, each with a support set and queries.

A bank knows a handful of fraud types at best, and a learner that met only those would take every new one
for genuine. So in other episodes the kinds are made up: the rows nearest to one on a few of its rarer traits.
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
TYPED = 0.5
"""The share of episodes that are of known types, where frauds have types."""
AMONG_FRAUDS = 0.3
"""The share of made-up kinds that are of frauds alone."""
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
    is_typed: bool
    """Its kinds are known types of fraud, and not made up."""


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
        is_typed = bool(self._types) and rng.random() < TYPED
        kinds = [self._known_kind() if is_typed else self._made_up_kind() for _ in range(WAYS)]
        shots = int(rng.integers(1, MOST_SHOTS, endpoint=True))
        members = [self._members(kind, shots) for kind in kinds]
        rows = np.concatenate([*members, self._genuine(BYSTANDERS)])
        belongs = np.column_stack([np.isin(rows, kind) for kind in kinds])
        return Episode(self._pool[rows], belongs, shots, is_typed)

    def traffic(self, rows: int) -> Features:
        return self._pool[self._genuine(rows)]

    def _members(self, kind: Ints, shots: int) -> Ints:
        """The support is consecutive, as a bank's first cases are: of few cards, and alike by chance."""
        support, others = np.split(np.roll(np.sort(kind), self._rng.integers(len(kind))), [shots])
        others = others if len(others) else kind
        queries = self._rng.choice(others, MEMBERS - shots, replace=len(others) < MEMBERS - shots)
        return np.append(np.resize(support, shots), queries)

    def _genuine(self, rows: int) -> Ints:
        return self._rng.integers(self._frauds, len(self._pool), rows)

    def _known_kind(self) -> Ints:
        return self._types[self._rng.integers(len(self._types))]

    def _made_up_kind(self) -> Ints:
        rng = self._rng
        among = self._frauds if rng.random() < AMONG_FRAUDS else len(self._pool)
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
