"""Carrying trained networks over to another encoding of the same numbers, without training or rows."""

import numpy as np
import torch
from torch import Tensor

from ...arrays import Floats
from ..data.encoding import PiecewiseEncoder

SAME_EDGE = 1e-6
"""Edges closer than this share of their size differ only by rounding."""


def refined(own: PiecewiseEncoder, other: PiecewiseEncoder) -> PiecewiseEncoder:
    """An encoder with the bins of both, and the scales of `own`. `other` may end with more features."""
    features, known = len(other.medians), len(own.medians)
    scales = [own if at < known and own.spreads[at].isfinite() else other for at in range(features)]
    medians, sizes, spreads = (
        [getattr(scale, name)[at].item() for at, scale in enumerate(scales)]
        for name in ("medians", "sizes", "spreads")
    )
    edges = [
        _distinct(np.concatenate([other.edges(at), own.edges(at) if at < known else []]), medians[at])
        for at in range(features)
    ]
    # A gap stands for the median, so where that moves, only a flag can tell the two apart.
    moved = [
        at for at in range(features) if other.medians[at] != medians[at] and other.spreads[at].isfinite()
    ]
    flagged = sorted({*own.flagged.tolist(), *other.flagged.tolist(), *moved})
    return PiecewiseEncoder.of(medians, sizes, spreads, flagged, edges)


def translation(source: PiecewiseEncoder, target: PiecewiseEncoder) -> tuple[Tensor, Tensor]:
    """The affine map from the target's channels to the source's: (target, source) and (source,).

    It is exact at the target's edges, and so for all ramps if the target is `refined`. Between edges, a tail
    on another scale is approximated. The source may lack the target's last features.
    """
    matrix, offset = torch.zeros(target.channels, source.channels), torch.zeros(source.channels)
    first_flag, first_target_flag = (one.channels - len(one.flagged) for one in (source, target))
    flags = {at: place for place, at in enumerate(target.flagged.tolist(), first_target_flag)}
    for at in range(len(source.medians)):
        ramps, tail = torch.nonzero(target.owners == at)[:, 0], len(target.owners) + at
        points = torch.from_numpy(np.append(target.medians[at].item(), target.edges(at))).float()
        wanted, given = (_encoded(one, at, points) for one in (source, target))
        if target.spreads[at].isfinite():  # far out, both tails are logarithms
            matrix[tail, len(source.owners) + at] = target.spreads[at] / source.spreads[at]
        matrix[ramps] = (wanted - given[:, [tail]] * matrix[tail])[1:].diff(dim=0)
        at_median = wanted[0] if len(points) == 1 else (wanted - given @ matrix)[1]
        offset += at_median
        if at in flags:
            matrix[flags[at]] = -at_median
    for place, at in enumerate(source.flagged.tolist(), first_flag):
        if at in flags:
            matrix[flags[at], place] += 1
    return matrix, offset


def _encoded(encoder: PiecewiseEncoder, feature: int, values: Tensor) -> Tensor:
    """Of rows in which all other features are at their medians, and so encode as zeros."""
    rows = encoder.medians.repeat(len(values), 1)
    rows[:, feature] = values
    return encoder(rows)


def _distinct(edges: Floats, median: float) -> Floats:
    edges = np.unique(edges.astype(np.float32)) if len(edges) else np.array([median], np.float32)
    return edges.compress(np.append(True, np.diff(edges) > SAME_EDGE * np.abs(edges[1:])))
