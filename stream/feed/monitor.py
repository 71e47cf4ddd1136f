"""The feed monitor, which detects broken inputs across batches. No result depends on where a batch ends."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, LATEST, MINUTE, SECOND
from ...compiled import Matrix, Out, Vector, compiled
from ...models.bundle import Bundle
from ...models.data.features import Features
from ..batches import Transactions
from ..profiles.derivation import feed
from .baseline import BLOCK, Baseline
from .findings import Findings
from .incidents import NEARLY_ALL, SHORT_WINDOW, Limits, Window
from .symptoms import AMOUNT, CARD, SINCE_LAST, TIME, Kind, Symptom, Symptoms, derived_column

CROWDING = 8
"""Traffic is crowded at this many times the mean rate of payments, over the latest `CROWD` of them."""
CROWD = 4
"""So many of each burst pass for witnesses, before it shows as one."""
BEYOND_USUAL = 10
"""An amount is excessive at this many times what one payment in a thousand reaches, and above any seen."""
LARGEST_UNIT_ERROR = 1000

_MARKS_OF_A_FLOOD = Symptom(CARD, Kind.UNKNOWN), Symptom(CARD, Kind.REPEATED), Symptom(TIME, Kind.CROWDED)
"""Any fraudster can send a flood from new cards, or from a few.

So only the payments without these symptoms, the witnesses, count towards most incidents.
"""


@dataclass(frozen=True, kw_only=True)
class FeedState:
    """What the feed monitor carries from one batch to the next: its baseline and its sliding windows."""

    model_version: str
    symptoms: tuple[Symptom, ...]
    sizes: Floats  # the model's typical ones, which the baseline's growth refers to
    baseline: Baseline
    of_witnesses: Window
    of_all: Window
    """For dates and card ids: when those break, no card is known, and so there are no witnesses."""
    times: Ints  # of the latest BLOCK rows
    amounts: Floats  # of the latest SHORT_WINDOW witnesses
    first_time: int = LATEST
    is_restart: bool = False
    """Whether any card has had a history from before `first_time`."""

    @property
    def incidents(self) -> list[Symptom]:
        is_open = np.concatenate([self.of_witnesses.open, self.of_all.open])
        return [self.symptoms[at] for at in is_open.nonzero()[0].tolist()]


class _Norms(NamedTuple):
    """What follows from the usual share of each symptom, and so holds for a day."""

    of_witnesses: Limits
    of_all: Limits
    abnormal: Bools  # (symptoms,)
    telling: Bools  # (2, marks): of a first start, and of a restart


def ceiling(bundle: Bundle) -> float:
    """The amount above which a payment is excessive."""
    return max(BEYOND_USUAL * _rare_amount(bundle), float(bundle.usual.amounts.max())) or np.inf


def _rare_amount(bundle: Bundle) -> float:
    return float(bundle.novelty.sizes[-1] * np.sinh(bundle.novelty.highs[-1]))


class Monitor:
    """Checks each batch's inputs against the training data and recent traffic, and tracks incidents."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle, self._symptoms = bundle, Symptoms(bundle)
        self._split = self._symptoms.place[Symptom(TIME, Kind.EARLY)]
        self._marks = np.array([self._symptoms.place[symptom] for symptom in _MARKS_OF_A_FLOOD])
        self._other_units = [self._symptoms.place[Symptom(AMOUNT, kind)] for kind in (Kind.HIGH, Kind.LOW)]
        # Of the features alone: the last number is the amount, which a fraudster chooses.
        self._far, self._high = (
            np.flatnonzero(self._symptoms.of_kind(kind))[:-1] for kind in (Kind.FAR, Kind.HIGH)
        )
        self._norms = lru_cache(1)(lambda usual: self._norms_of(np.frombuffer(usual)))
        origin, novelty = bundle.origin, bundle.novelty
        self._daily = origin.rows / max((origin.last_time - origin.first_time) / DAY, 1)
        self._typical_amount = float(novelty.sizes[-1])
        self._rare_amount, self._ceiling = _rare_amount(bundle), ceiling(bundle)

    def watch(
        self, batch: Transactions, derived: Floats, sent_at: Ints, live: Bools, state: FeedState | None
    ) -> tuple[Findings, FeedState]:
        """A batch's findings and the next state. Backfill feeds the baseline, but opens no incident."""
        state, received = self._resumed(state), feed(batch, self._bundle.contract)
        parts, start = list[Findings](), 0
        while start < len(batch) or not parts:
            end = state.baseline.end_of_day(state.times, batch.times[start:])
            rows = slice(start, start := start + end[0] if end else len(batch))
            whole = batch, received, derived, sent_at, live
            part: Any = [column[rows] for column in whole] if end or parts else whole
            found, state = self._within_a_day(state, *part)
            parts.append(found)
            if end:
                state = replace(state, baseline=state.baseline.on(end[1], self._symptoms))
        return Findings.join(parts), state

    def _resumed(self, state: FeedState | None) -> FeedState:
        symptoms, version = self._symptoms, self._bundle.version
        if state and state.model_version == version:
            return state
        baseline, sizes = Baseline.before_traffic(symptoms), self._bundle.novelty.sizes
        if state and state.symptoms == symptoms.all:
            # Retraining keeps the typical sizes, and training anew brings its own.
            growth = (state.baseline if np.array_equal(state.sizes, sizes) else baseline).growth
            baseline = replace(state.baseline, growth=growth)
            return replace(state, model_version=version, sizes=sizes, baseline=baseline)
        return FeedState(
            model_version=version,
            symptoms=symptoms.all,
            sizes=sizes,
            baseline=baseline,
            of_witnesses=Window.empty(self._split),
            of_all=Window.empty(len(symptoms.all) - self._split),
            times=np.zeros(BLOCK, np.int64),
            amounts=np.zeros(SHORT_WINDOW),
        )

    def _within_a_day(
        self,
        state: FeedState,
        batch: Transactions,
        received: Features,
        derived: Floats,
        sent_at: Ints,
        live: Bools,
    ) -> tuple[Findings, FeedState]:
        baseline, symptoms, split = state.baseline, self._symptoms, self._split
        times = np.concatenate([state.times, batch.times])
        spans = np.abs(batch.times - times[BLOCK - CROWD : -CROWD])
        crowded = spans < CROWD * DAY / (baseline.daily or self._daily) / CROWDING
        shown = symptoms.shown(
            batch,
            received,
            derived,
            sent_at,
            growth=baseline.growth,
            earliest=baseline.earliest,
            crowded=crowded,
        )

        norms, witnesses, is_open = self._norms(baseline.usual.tobytes()), live.copy(), np.empty_like(shown)
        gaps = derived_column(SINCE_LAST, derived, self._bundle.contract).astype(np.float32, copy=False)
        first_time, is_restart = _find_witnesses(
            batch.times,
            gaps,
            shown,
            self._marks,
            norms.telling,
            state.first_time,
            state.is_restart,
            witnesses,
        )
        some, others = np.s_[:, :split], np.s_[:, split:]
        of_witnesses = state.of_witnesses.follow(shown[some], witnesses, norms.of_witnesses, is_open[some])
        of_all = state.of_all.follow(shown[others], live, norms.of_all, is_open[others])

        amounts = np.concatenate([state.amounts, batch.amounts[witnesses]])
        ceilings: Floats | float = self._ceiling * baseline.growth[-1]
        broken = is_open
        if np.count_nonzero(is_open):
            # In another unit, a number's small values stay within its range, and are as wrong as the rest.
            is_open[:, self._high] |= is_open[:, self._far]
            ceilings = self._ceilings(amounts, witnesses, is_open, baseline)
            broken = shown & is_open & live[:, None]
        found = Findings(
            symptoms,
            unusual=shown & norms.abnormal,
            broken=broken,
            excessive=batch.amounts > ceilings,
            weekly=np.full(len(batch), baseline.weekly),
        )
        return found, replace(
            state,
            baseline=baseline.counting(shown),
            of_witnesses=of_witnesses,
            of_all=of_all,
            times=times[-BLOCK:],
            amounts=amounts[-SHORT_WINDOW:],
            first_time=first_time,
            is_restart=is_restart,
        )

    def _norms_of(self, usual: Floats) -> _Norms:
        """A mark that most payments bear tells nothing, as all cards are new on a first day.

        After a restart the cards are known, so a flood that comes first is not taken for what is usual.
        """
        limits, marked, trained = (
            Limits.of(self._symptoms, usual),
            usual[self._marks],
            self._bundle.frequencies,
        )
        # Traffic may really be far denser than training's. Then nearly all of it is crowded.
        presumed = np.isnan(marked) | [
            bool(trained and trained.new_cards < 0.5),
            False,
            marked[2] < NEARLY_ALL,
        ]
        return _Norms(
            limits.only(slice(self._split)),
            limits.only(slice(self._split, None)),
            abnormal=~(usual >= self._symptoms.normal_from),
            telling=np.array([marked < 0.5, (marked < 0.5) | presumed]),
        )

    def _ceilings(self, amounts: Floats, witnesses: Bools, is_open: Bools, baseline: Baseline) -> Floats:
        """For each row, in the unit that amounts now come in. `amounts` end with those of the witnesses."""
        ceilings = np.full(len(witnesses), self._ceiling * baseline.growth[-1])
        inflated, deflated = is_open.T[self._other_units]
        if inflated.any() or deflated.any():
            windows = sliding_window_view(amounts, SHORT_WINDOW)[witnesses.cumsum()]
            units = np.sort(np.abs(windows), axis=1) / self._typical_amount
            # Far lower than in the old unit, since the model no longer sees the amount.
            larger = np.minimum(units[inflated, SHORT_WINDOW // 2], LARGEST_UNIT_ERROR)
            ceilings[inflated] = np.maximum(ceilings[inflated], larger * self._rare_amount)
            # By nearly the largest, so that the first payments of a mended feed bring the old unit back.
            ceilings[deflated] *= units[deflated, -2].clip(1 / LARGEST_UNIT_ERROR, 1)
        return ceilings


@compiled
def _find_witnesses(
    times: Vector[np.int64],
    seconds_since_last: Vector[np.float32],
    shown: Matrix[np.bool_],
    marks: Vector[np.int64],
    telling: Matrix[np.bool_],
    first_time: int,
    is_restart: bool,
    witnesses: Out[Vector[np.bool_]],
) -> tuple[int, bool]:
    """Strike out the rows that bear a telling mark. Gives the state's next `first_time` and `is_restart`."""
    for row, time in enumerate(times):
        first_time = min(first_time, time)
        is_restart |= time - seconds_since_last[row] * SECOND < first_time - MINUTE
        for at, mark in enumerate(marks):
            if shown[row, mark] and telling[1 if is_restart else 0, at]:
                witnesses[row] = False
    return first_time, is_restart
