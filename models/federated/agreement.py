"""One description, and so one encoding, from those of the founding banks."""

from collections.abc import Mapping, Sequence
from statistics import median
from typing import Literal

import numpy as np

from ...errors import InputError
from ..encoding import PiecewiseEncoder
from ..fewshot.learner import IGNORED
from .description import Description, Scale


def agree(descriptions: Mapping[str, Description]) -> Description:
    """The first sets the order of the columns."""
    (founder, first), *others = descriptions.items()
    for name, other in others:
        if differences := other.conventions.differences(first.conventions):
            raise InputError(
                f"{name} does not match {founder}: {'; '.join(differences)}. Train both on the same columns, "
                "with the same --currency and --label-delay; --ignore leaves a column out."
            )
    scales = {name: _middle([each.scales[name] for each in descriptions.values()]) for name in first.scales}
    return Description(first.conventions, scales, sum(each.categories for each in descriptions.values()))


def encoding_of(description: Description, edges: Literal["edges", "tail_edges"]) -> PiecewiseEncoder:
    scales, ignored = description.scales.values(), IGNORED if edges == "tail_edges" else ()
    return PiecewiseEncoder.of(
        [scale.median for scale in scales],
        [scale.size for scale in scales],
        [np.inf if name in ignored else scale.spread or np.inf for name, scale in description.scales.items()],
        [feature for feature, scale in enumerate(scales) if scale.has_gaps],
        [np.unique(np.array(getattr(scale, edges) or [scale.median], np.float32)) for scale in scales],
    )


def _middle(scales: Sequence[Scale]) -> Scale:
    """A bank at which the number never varied, or is always missing, has no say in its scale."""
    varied = [scale for scale in scales if scale.spread] or scales
    return Scale(
        median=median(scale.median for scale in varied),
        size=median(scale.size for scale in varied),
        spread=median(scale.spread or 0 for scale in varied) or None,
        has_gaps=any(scale.has_gaps for scale in scales),
        edges=_blended([scale.edges for scale in varied]),
        tail_edges=_blended([scale.tail_edges for scale in varied]),
    )


def _blended(banks: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """Quantiles of all banks' edges: dense where theirs are, and about as many as one bank has."""
    edges, count = np.concatenate(banks), max(map(len, banks))
    if not count:
        return ()
    return tuple(np.unique(np.quantile(edges, np.linspace(0, 1, count), method="nearest")).tolist())
