"""A beam search for the combination of columns whose past frauds best explain a model's misses."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd

from ...arrays import Floats, Ints
from ...clock import DAY
from ...models.data.profiles import LONGEST_WINDOW, Entity, seconds_in
from ...stream.profiles.outcomes import PRIOR_RISK
from ..history import History
from .judge import Judge

WIDTH, MOST_COLUMNS = 4, 4
PROMISING = 24
"""Beyond pairs, only so many of the columns are tried: those that made the best pairs."""
LEAST_GROWTH = 1.03
"""A longer entity must gain this many times what a shorter one does."""


class Beam:
    """Searches the `columns`, which are integer codes for each row of the history, with -1 for a gap.

    It counts outcomes only for the `judged` rows and only over the longest window, which takes one sort.
    """

    def __init__(self, history: History, columns: Mapping[str, Ints], judged: Ints, delay: int) -> None:
        self._columns, self._judged, self._rows = columns, judged, np.arange(len(history))
        times = history.transactions.times
        frauds = np.flatnonzero(history.labels == 1)
        known_at = np.fmax(np.nan_to_num(history.label_times, nan=0), times)[frauds]
        known_at = np.where(np.isnan(history.label_times[frauds]), times[frauds] + delay, known_at)
        self._frauds, known_at = frauds[known_at.argsort()], np.sort(known_at)

        now = times[judged] - np.array([[seconds_in(LONGEST_WINDOW) * 1000], [0]])
        self._closed = times.searchsorted((now - delay) // DAY * DAY)
        self._known = known_at.searchsorted(now)

    def best(self, judge: Judge, taken: Collection[Entity]) -> Entity | None:
        gains: dict[frozenset[str], tuple[float, Entity]] = {frozenset(one): (0, one) for one in taken}
        beam: list[Entity] = [()]
        names, best, most = list(self._columns), None, 0.0
        for depth in range(MOST_COLUMNS):
            tried: dict[Entity, float] = {}
            for start in beam:
                codes = self._codes(start)
                for name in names:
                    if name not in start and (same := frozenset(entity := (*start, name))) not in gains:
                        tried[entity] = self._gain(judge, _combined(codes, self._columns[name]))
                        gains[same] = tried[entity], entity
            ranked = sorted(tried, key=tried.__getitem__, reverse=True)
            beam = ranked[:WIDTH] + [one for one in taken if len(one) == depth + 1]
            if ranked and tried[ranked[0]] > LEAST_GROWTH * most:
                best, most = ranked[0], tried[ranked[0]]
            if depth == 1:
                names = list(dict.fromkeys(name for one in ranked for name in one))[:PROMISING]
        return best

    def _codes(self, entity: Entity) -> Ints | None:
        codes = None
        for name in entity:
            codes = _combined(codes, self._columns[name])
            codes = np.where(codes < 0, -1, pd.factorize(codes)[0])
        return codes

    def _gain(self, judge: Judge, codes: Ints) -> float:
        """Rao's score statistic: how far a Newton step on the entity's outcomes would lower the loss."""
        own = codes[self._judged]
        payments, frauds = _counts(codes, own, self._closed), _counts(codes[self._frauds], own, self._known)
        risk = (frauds + PRIOR_RISK) / (np.maximum(payments, frauds) + 1)
        inputs = np.array([np.log(risk), np.sqrt(risk), np.log1p(payments), frauds > 0]) * (own >= 0)
        inputs = np.vstack([np.ones(len(own)), judge.logits, inputs])
        chances = 1 / (1 + np.exp(-judge.logits))
        # By the outer product of the scores, so that a few rows of one burst do not pass for much evidence.
        scores: Floats = inputs * (judge.is_fraud - chances)
        total, spread = scores.sum(1), scores @ scores.T + np.eye(len(inputs))
        return float(
            total @ np.linalg.solve(spread, total) - total[:2] @ np.linalg.solve(spread[:2, :2], total[:2])
        )


def _combined(codes: Ints | None, more: Ints) -> Ints:
    return more if codes is None else np.where(codes < 0, -1, codes * (more.max() + 2) + more + 1)


def _counts(codes: Ints, wanted: Ints, bounds: Ints) -> Ints:
    """For each wanted code, how often it stands in `codes[start:end]`. `bounds` is (2, wanted)."""
    size, order = len(codes) + 1, wanted.argsort()
    places = np.sort(codes * size + np.arange(len(codes))).searchsorted((wanted * size + bounds)[:, order])
    counts = np.empty_like(wanted)
    counts[order] = places[1] - places[0]
    return counts
