"""Feature encoding: from numbers and category codes to a network's inputs.

An encoder is fitted once, holds only tensors, and runs on the network's device one batch at a time: the
encoded matrix is many times the size of the raw one, and is never held whole. On the CPU it also takes and
gives NumPy arrays, which is far quicker for a few rows.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ...arrays import Bools, Floats, Ints
from ..hardware import Array, clipped, library_of
from .categories import FIRST_KNOWN

FARTHEST = 1e6
"""Scaled values are cut here, so that the largest float32 cannot overflow a network."""


@dataclass(frozen=True)
class _Tensors:
    @property
    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def to(self, device: torch.device) -> Self:
        return type(self)(**{name: tensor.to(device) for name, tensor in self.tensors.items()})

    def _like(self, array: Array) -> Any:
        return self._in_numpy if isinstance(array, np.ndarray) else self

    @cached_property
    def _in_numpy(self) -> Self:
        views: dict[str, Any] = {name: tensor.numpy() for name, tensor in self.tensors.items()}
        return type(self)(**views)


@dataclass(frozen=True)
class StandardEncoder(_Tensors):
    """The paper's encoder: one channel per feature, imputed and standardised, with ordinal categories.

    A gap takes the mean, or the commonest category. The codes are standardised too: unscaled, one with
    thousands of categories would drown every other input.
    """

    fills: Tensor  # (numeric + categorical,)
    means: Tensor
    deviations: Tensor

    @classmethod
    def fit(cls, numeric: Floats, codes: Ints, is_fraud: Bools, rng: np.random.Generator) -> Self:
        ordinals = np.where(codes >= FIRST_KNOWN, codes, np.nan)
        fills = [values.mean() for values in present(numeric)]
        fills += [np.bincount(values.astype(int)).argmax() for values in present(ordinals)]
        columns = [*numeric.T, *ordinals.T]
        filled = (np.nan_to_num(c.astype(float), nan=fill) for c, fill in zip(columns, fills, strict=True))
        means, deviations = zip(*((column.mean(), column.std() or 1) for column in filled), strict=True)
        return cls(_floats(fills), _floats(means), _floats(deviations))

    @property
    def channels(self) -> int:
        return len(self.means)

    @property
    def sources(self) -> Tensor:
        """The feature that each channel encodes."""
        return torch.arange(self.channels)

    @property
    def typical(self) -> Floats:
        """A value of each feature that tells the model nothing."""
        return self.fills.numpy()

    @np.errstate(over="ignore")
    def __call__(self, numeric: Array, codes: Array) -> Array:
        """(rows, numeric) and (rows, categorical) -> (rows, channels)."""
        xp, own = library_of(numeric), self._like(numeric)
        ordinals = xp.where(codes >= FIRST_KNOWN, xp.asarray(codes, dtype=xp.float32), np.nan)
        values = xp.concatenate([numeric, ordinals], axis=1)
        scaled: Array = (xp.where(xp.isnan(values), own.fills, values) - own.means) / own.deviations
        return clipped(scaled, -FARTHEST, FARTHEST)


@dataclass(frozen=True)
class PiecewiseEncoder(_Tensors):
    """Piecewise-linear encoding: ramps over a number's bins, an asinh for its tails, and a missing flag.

    A ramp rises by 1 across its bin, which lets a network place a sharp threshold as a tree does
    (Gorishniy et al., *On Embeddings for Numerical Features in Tabular Deep Learning*). The bins are
    quantiles, plus the cuts of a small tree, for fraud lives in tails that quantiles do not resolve.
    The median encodes as all zeros, and stands in for a gap. Categories are left to the embeddings.
    """

    medians: Tensor  # (numeric,)
    sizes: Tensor  # (numeric,): the typical distance from the median
    spreads: Tensor  # (numeric,): the deviation of the asinh
    flagged: Tensor  # (flags,): one feature of each group whose gaps always coincide
    owners: Tensor  # (bins,): the feature of each bin
    starts: Tensor  # (bins,)
    widths: Tensor  # (bins,)

    QUANTILE_BINS = 16
    TREE_LEAVES = 8
    TREE_ROWS = 40_000
    TAIL_DAMPING = 3
    """Keeps the asinh channel from drowning the ramps."""

    @classmethod
    def fit(cls, numeric: Floats, codes: Ints, is_fraud: Bools, rng: np.random.Generator) -> Self:
        return cls.with_edges(numeric, list(cls._edges(numeric, is_fraud, rng)))

    @classmethod
    def with_edges(cls, numeric: Floats, edges: Sequence[Floats]) -> Self:
        medians = quantiles(numeric, [0.5])[0]
        sizes, spreads = [], []
        for values, median in zip(present(numeric), medians, strict=True):
            sizes.append(typical_size((values - median)[:, None])[0])
            spread = np.arcsinh((values - median) / sizes[-1]).std()
            # A feature that never varied has taught nothing, and must not reach untrained weights later.
            spreads.append(cls.TAIL_DAMPING * max(spread, 1) if spread else np.inf)

        gaps = np.packbits(np.isnan(numeric), axis=0).T
        flagged = {pattern.tobytes(): feature for feature, pattern in enumerate(gaps) if pattern.any()}
        return cls.of(medians, sizes, spreads, list(flagged.values()), edges)

    @classmethod
    def of(
        cls,
        medians: ArrayLike,
        sizes: ArrayLike,
        spreads: ArrayLike,
        flagged: list[int],
        edges: Sequence[Floats],
    ) -> Self:
        return cls(
            _floats(medians),
            _floats(sizes),
            _floats(spreads),
            torch.tensor(flagged, dtype=torch.int64),
            torch.repeat_interleave(torch.tensor([len(feature) - 1 for feature in edges])),
            _floats(np.concatenate([feature[:-1] for feature in edges])),
            _floats(np.concatenate([np.diff(feature) for feature in edges])),
        )

    @classmethod
    def _edges(cls, numeric: Floats, is_fraud: Bools, rng: np.random.Generator) -> Iterator[Floats]:
        from sklearn.tree import DecisionTreeClassifier  # slow to import, and scoring never needs it

        classes = np.flatnonzero(is_fraud), np.flatnonzero(~is_fraud)
        sample = np.concatenate([rng.permutation(rows)[: cls.TREE_ROWS] for rows in classes])
        evenly = quantiles(numeric, np.linspace(0, 1, cls.QUANTILE_BINS + 1))
        for column, edges in zip(numeric.T, evenly.T, strict=True):
            rows = sample[~np.isnan(column[sample])]
            if len(rows):
                tree = DecisionTreeClassifier(
                    max_leaf_nodes=cls.TREE_LEAVES, min_samples_leaf=10, random_state=0
                ).fit(column[rows, None], is_fraud[rows])
                edges = np.append(edges, tree.tree_.threshold[tree.tree_.feature >= 0])
            yield np.unique(edges.astype(np.float32))

    def edges(self, feature: int) -> Floats:
        """The edges of a feature's bins; none if it never varied."""
        starts, widths = (column[self.owners == feature].numpy() for column in (self.starts, self.widths))
        return np.append(starts, starts[-1:] + widths[-1:])

    @property
    def typical(self) -> Floats:
        return self.medians.numpy()

    @property
    def channels(self) -> int:
        return len(self.owners) + len(self.medians) + len(self.flagged)

    @property
    def sources(self) -> Tensor:
        return torch.cat([self.owners, torch.arange(len(self.medians)), self.flagged])

    @np.errstate(over="ignore")
    def __call__(self, numeric: Array, codes: Array | None = None) -> Array:
        """(rows, numeric) -> (rows, channels)."""
        xp, own = library_of(numeric), self._like(numeric)
        missing = xp.isnan(numeric)
        values = xp.where(missing, own.medians, numeric)
        ramps = own._ramps(values)
        ramps -= own._ramps_of_medians
        tails = _asinh(clipped((values - own.medians) / own.sizes, -FARTHEST, FARTHEST)) / own.spreads
        encoded: Array = xp.concatenate([ramps, tails, missing[:, own.flagged]], axis=1)
        return encoded

    def _ramps(self, values: Any) -> Any:
        """(rows, numeric) -> (rows, bins)."""
        is_numpy = isinstance(values, np.ndarray)
        ramps = values.repeat(self._bins, 1) if is_numpy else values.index_select(1, self.owners)
        ramps -= self.starts
        ramps /= self.widths
        return clipped(ramps, 0.0, 1.0)

    @cached_property
    def _ramps_of_medians(self) -> Any:
        return self._ramps(self.medians[None])

    @cached_property
    def _bins(self) -> Ints:
        return np.bincount(self.owners, minlength=len(self.medians))


Encoder = StandardEncoder | PiecewiseEncoder

ENCODERS: dict[str, type[Encoder]] = {"standard": StandardEncoder, "piecewise": PiecewiseEncoder}


def present(numeric: Floats) -> Iterator[Floats]:
    """Each column's values without its gaps, as float64. A column with no value counts as one zero."""
    for column in numeric.T:
        values = column[~np.isnan(column)].astype(np.float64)
        yield values if len(values) else np.zeros(1)


def quantiles(numeric: Floats, shares: Sequence[float] | Floats) -> Floats:
    """Each column's quantiles, as values that really occur: (shares, columns)."""
    columns = [np.quantile(values, shares, method="nearest") for values in present(numeric)]
    return np.array(columns).reshape(-1, len(shares)).T


def typical_size(numeric: Floats) -> Floats:
    """The median magnitude of each column's non-zero values, or 1 if it has none: (columns,)."""
    return np.array([np.median(np.abs(v[v != 0])) if v.any() else 1.0 for v in present(numeric)])


def _asinh(values: Any) -> Any:
    """On a CPU, the libraries' own take one value at a time."""
    xp = library_of(values)
    return xp.copysign(xp.log(xp.sqrt(values * values + 1) + abs(values)), values)


def _floats(values: object) -> Tensor:
    return torch.from_numpy(np.array(values, dtype=np.float32))
