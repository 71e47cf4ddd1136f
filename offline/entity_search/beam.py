"""A beam search for the combination of columns whose past frauds best explain a model's misses."""

from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from scipy.special import expit

from ...arrays import Floats, Ints
from ...clock import DAY
from ...models.data.profiles import LONGEST_WINDOW, Entity, seconds_in
from ...stream.profiles.outcomes import PRIOR_RISK
from ..history import History
from .judge import Judge

WIDTH, MOST_COLUMNS = 3, 4
PROMISING = 24
"""Beyond triples, only so many of the columns are tried: those that made the best triples."""
FEWEST_VALUES, COMMONEST_SHARE = 30, 1 / 3
"""Of an entity's first column. The frauds of a broad group only mark the weeks in which they happened."""
LEAST_GROWTH = 1.03
"""A longer entity must gain this many times what a shorter one does."""


class Beam:
    """Searches the `columns`, which are integer codes for each row of the history, with -1 for a gap.

    It counts outcomes only for the `judged` rows and only over the longest window, which takes one sort.
    Those rows are the ones that the judge fits on, so that its validation days stay unseen.
    """

    def __init__(self, history: History, columns: Mapping[str, Ints], judged: Ints, delay: int) -> None:
        self._columns, self._judged, self._rows = columns, judged, np.arange(len(history))
        self._anchors = [name for name, codes in columns.items() if _is_specific(codes)]
        times = history.transactions.times
        frauds = np.flatnonzero(history.labels == 1)
        known_at = np.fmax(np.nan_to_num(history.label_times, nan=0), times)[frauds]
        known_at = np.where(np.isnan(history.label_times[frauds]), times[frauds] + delay, known_at)
        self._frauds, known_at = frauds[known_at.argsort()], np.sort(known_at)

        now = times[judged] - np.array([[seconds_in(LONGEST_WINDOW) * 1000], [0]])
        self._closed = times.searchsorted((now - delay) // DAY * DAY)
        self._known = known_at.searchsorted(now)

    def best(
        self, judge: Judge, kept: Collection[Entity], dropped: Collection[Entity], *, by_value: bool
    ) -> Entity | None:
        """A new entity. It may vary one that was `kept`, but starts like none that was `dropped`."""
        met, spent = set(map(frozenset, kept)), {one[0] for one in dropped} - {one[0] for one in kept}
        met |= set(map(frozenset, dropped))
        beam: list[Entity] = [()]
        names, best, most = [name for name in self._columns if name not in spent], None, 0.0
        for depth in range(1, MOST_COLUMNS + 1):
            tried: dict[Entity, float] = {}
            for start in beam:
                codes = self._codes(start)
                for name in names if start else filter(self._anchors.__contains__, names):
                    if name not in start and (same := frozenset(entity := (*start, name))) not in met:
                        tried[entity] = self._gain(judge, _combined(codes, self._columns[name]), by_value)
                        met.add(same)
            ranked = sorted(tried, key=tried.__getitem__, reverse=True)
            if ranked and tried[ranked[0]] > LEAST_GROWTH * most:
                best, most = ranked[0], tried[ranked[0]]
            beam = list(dict.fromkeys([*ranked[:WIDTH], *(one[:depth] for one in kept if len(one) >= depth)]))
            if depth == 3:
                names = list(dict.fromkeys(name for one in ranked for name in one))[:PROMISING]
        return best

    def _codes(self, entity: Entity) -> Ints | None:
        codes = None
        for name in entity:
            codes = _combined(codes, self._columns[name])
            codes = np.where(codes < 0, -1, pd.factorize(codes)[0])
        return codes

    def _gain(self, judge: Judge, codes: Ints, by_value: bool) -> float:
        """Rao's score statistic: how far a Newton step on the entity's outcomes would lower the loss.

        `by_value` counts each value as one witness, so that a few bursts do not pass for much evidence.
        """
        own, logits, is_fraud = (
            codes[self._judged],
            *(part[~judge.validates] for part in (judge.logits, judge.is_fraud)),
        )
        payments, frauds = _counts(codes, own, self._closed), _counts(codes[self._frauds], own, self._known)
        risk = (frauds + PRIOR_RISK) / (np.maximum(payments, frauds) + 1)
        inputs = np.array([np.log(risk), np.sqrt(risk), np.log1p(payments), frauds > 0]) * (own >= 0)
        inputs = np.vstack([np.ones(len(own)), logits, inputs])
        chances = expit(logits)
        # By the outer product of the scores, which a few rows cannot inflate as they can the curvature.
        scores: Floats = inputs * (is_fraud - chances)
        if by_value:
            values = pd.factorize(np.where(own < 0, -1 - np.arange(len(own)), own))[0]
            scores = np.array([np.bincount(values, row) for row in scores])
        total, spread = scores.sum(1), scores @ scores.T + np.eye(len(inputs))
        return float(
            total @ np.linalg.solve(spread, total) - total[:2] @ np.linalg.solve(spread[:2, :2], total[:2])
        )


def _is_specific(codes: Ints) -> bool:
    counts = np.bincount(codes[codes >= 0])
    return bool(len(counts) >= FEWEST_VALUES and counts.max() <= COMMONEST_SHARE * counts.sum())


def _combined(codes: Ints | None, more: Ints) -> Ints:
    return more if codes is None else np.where(codes < 0, -1, codes * (more.max() + 2) + more + 1)


def _counts(codes: Ints, wanted: Ints, bounds: Ints) -> Ints:
    """For each wanted code, how often it stands in `codes[start:end]`. `bounds` is (2, wanted)."""
    size, order = len(codes) + 1, wanted.argsort()
    places = np.sort(codes * size + np.arange(len(codes))).searchsorted((wanted * size + bounds)[:, order])
    counts = np.empty_like(wanted)
    counts[order] = places[1] - places[0]
    return counts
