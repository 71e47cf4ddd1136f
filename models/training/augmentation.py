"""Data augmentation: blends of real rows, with soft labels from gradient-boosted trees.

On the rows themselves a network fits as well as trees do. It loses where later payments fall between them,
so it is also shown blends of real rows with the trees' verdict on each. The trees are not kept.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...arrays import Bools, Floats
from ..data.examples import TrainingBatch
from ..data.features import OptionalGroup
from .recipes import Recipe

BLENDS_PER_FRAUD = 100
MOST_BLENDS = 250_000
MOST_FRAUDS = 20_000
GENUINE_PER_FRAUD = 16
MOST_SWAPPED = 0.4
"""Of a row's features, which a blend takes from another row."""
FRAUD_SHARE = 0.2
"""Of the rows that are blended."""
TAUGHT_APART = 0.25
"""An optional group that is hidden this often has trees of its own, which never saw it."""
BINNED_FROM_A_SAMPLE = 200_000
"""Above so many rows, scikit-learn finds its bins from a sample, which is quick."""


def blends(real: TrainingBatch, weights: Floats, recipe: Recipe, rng: np.random.Generator) -> TrainingBatch:
    """Augmented rows, with probabilities at the odds that `weights` give to fraud."""
    frauds = rng.permutation(np.flatnonzero(real.targets == 1))[:MOST_FRAUDS]
    genuine = rng.permutation(np.flatnonzero(real.targets == 0))[: GENUINE_PER_FRAUD * len(frauds)]
    rows = np.concatenate([frauds, genuine])
    table = np.hstack([real.numeric[rows], real.codes[rows]], dtype=np.float32)
    is_fraud = real.targets[rows] == 1
    within_class = np.concatenate([weights[part] / weights[part].sum() for part in (frauds, genuine)])

    odds = weights[real.targets == 1].sum() / weights[real.targets == 0].sum()
    row_weights = within_class * np.where(is_fraud, 1, 1 / odds) * len(frauds)

    def teacher(hidden: Sequence[int] = ()) -> Callable[[Floats], Floats]:
        # The trees refuse a column without a value.
        told = np.setdiff1d(np.flatnonzero(~np.isnan(table).all(0)), hidden)
        binned = binning(table[:, told], row_weights, recipe.tree_bins)
        trees = boosted_trees(recipe, len(frauds), rng).fit(binned(table[:, told]), is_fraud, row_weights)
        return lambda rows: trees.predict_proba(binned(rows[:, told]))[:, 1].astype(np.float32)

    chances = within_class * np.where(is_fraud, FRAUD_SHARE, 1 - FRAUD_SHARE)
    count, teach = min(BLENDS_PER_FRAUD * len(frauds), MOST_BLENDS), teacher()
    blended, donors = table[rng.choice(len(rows), (2, count), p=chances)]
    np.copyto(blended, donors, where=swaps(blended.shape, rng))
    targets, start = np.empty(count, np.float32), 0
    for columns, share in real.optional:
        if share >= TAUGHT_APART:
            apart = slice(start, start := start + round(share * count))
            blended[apart, columns], targets[apart] = np.nan, teacher(columns)(blended[apart])
    targets[start:] = teach(blended[start:])
    numeric, codes = np.hsplit(blended, [real.numeric.shape[1]])
    return TrainingBatch(numeric, codes.astype(np.int64), targets)


def binning(table: Floats, weights: Floats, bins: int) -> Callable[[Floats], Floats]:
    """Replaces numbers, in place, by the bins that the trees would choose: the weighted quantiles.

    scikit-learn sorts a weighted column anew for every bin, which takes longer than growing the trees.
    """
    edges, shares = {}, np.arange(1, bins) / bins
    for column, values in enumerate(table.T if len(table) <= BINNED_FROM_A_SAMPLE else ()):
        known = ~np.isnan(values)
        if len(np.unique(values[known])) > bins:
            edges[column] = np.quantile(values[known], shares, weights=weights[known], method="inverted_cdf")

    def binned(rows: Floats) -> Floats:
        for column, own in edges.items():
            rows[:, column] = np.where(np.isnan(values := rows[:, column]), np.nan, own.searchsorted(values))
        return rows

    return binned


def boosted_trees(recipe: Recipe, frauds: int, rng: np.random.Generator) -> Any:
    """Unfitted, and of a size that suits this many frauds."""
    from sklearn.ensemble import HistGradientBoostingClassifier  # slow to import, and scoring never needs it

    return HistGradientBoostingClassifier(
        learning_rate=0.08,
        max_iter=recipe.trees,
        max_bins=recipe.tree_bins,
        max_leaf_nodes=int(np.clip(frauds // 50, 8, 127)),
        l2_regularization=5,
        max_features=0.5,
        early_stopping=False,
        random_state=int(rng.integers(2**31)),
    )


def hidden_cells(groups: Sequence[OptionalGroup], shape: Sequence[int], rng: np.random.Generator) -> Bools:
    """Which numbers to show as unknown, so that a model is calibrated without them too: (rows, numeric)."""
    patterns = np.zeros((len(groups) + 1, shape[1]), bool)
    for pattern, group in zip(patterns, groups, strict=False):
        pattern[list(group.columns)] = True
    return patterns[np.cumsum([group.share for group in groups]).searchsorted(rng.random(shape[0]))]


def swaps(shape: tuple[int, ...], rng: np.random.Generator) -> Bools:
    """Which features each blend takes from another row: (rows, features)."""
    return rng.random(shape, np.float32) < MOST_SWAPPED * rng.random((shape[0], 1))
