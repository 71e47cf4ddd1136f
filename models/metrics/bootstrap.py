"""Bootstrap confidence intervals: how much a measure would differ on another sample of the same traffic."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from .counting import Measures


class Interval(NamedTuple):
    """A confidence interval."""

    low: float
    high: float


def bootstrap(
    measure: Callable[[Floats], Measures], groups: Ints, *, resamples: int = 1000, seed: int = 0
) -> dict[str, Interval | None]:
    """The 95% percentile interval of each figure that `measure` gives for one weight per row.

    Rows of a group are drawn together: a card's frauds come in runs, and drawing them one by one would
    overstate the evidence. A row whose group is negative is drawn alone. Resamples in which a figure is
    undefined do not count towards its interval, and fewer than two groups give none.
    """
    alone = groups < 0
    names, members = np.unique(np.where(alone, -alone.cumsum(), groups), return_inverse=True)
    count = len(names)
    if count < 2:
        return dict.fromkeys(measure(np.ones(len(groups))))
    rng = np.random.default_rng(seed)
    draws = (np.bincount(rng.integers(count, size=count), minlength=count) for _ in range(resamples))
    samples = [measure(drawn.astype(np.float64)[members]) for drawn in draws]
    return {name: _middle([sample[name] for sample in samples]) for name in samples[0]}


def _middle(values: list[float | None]) -> Interval | None:
    defined = [value for value in values if value is not None]
    return Interval(*np.quantile(defined, [0.025, 0.975]).tolist()) if defined else None
