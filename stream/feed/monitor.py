"""The feed monitor, which detects broken inputs across batches. No result depends on where a batch ends."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...arrays import Bools, Floats, Ints
from ...clock import DAY, LATEST, MINUTE, SECOND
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
        return [self.symptoms[at] for at in np.append(self.of_witnesses.open, self.of_all.open).nonzero()[0]]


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
        self._marks = [self._symptoms.place[symptom] for symptom in _MARKS_OF_A_FLOOD]
        # Of the features alone: the last number is the amount, which a fraudster chooses.
        self._far, self._high = (
            np.flatnonzero(self._symptoms.of_kind(kind))[:-1] for kind in (Kind.FAR, Kind.HIGH)
        )
        self._limits = lru_cache(1)(lambda usual: Limits.of(self._symptoms, np.frombuffer(usual)))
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
            found, state = self._within_a_day(
                batch[rows], received[rows], derived[rows], sent_at[rows], live[rows], state
            )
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
        batch: Transactions,
        received: Features,
        derived: Floats,
        sent_at: Ints,
        live: Bools,
        state: FeedState,
    ) -> tuple[Findings, FeedState]:
        baseline, symptoms, split = state.baseline, self._symptoms, self._split
        times = np.append(state.times, batch.times)
        spans = np.abs(batch.times - times[BLOCK - CROWD : -CROWD])
        crowded = spans * CROWDING < CROWD * DAY / (baseline.daily or self._daily)
        shown = symptoms.shown(
            batch,
            received,
            derived,
            sent_at,
            growth=baseline.growth,
            earliest=baseline.earliest,
            crowded=crowded,
        )

        first_times = np.minimum.accumulate(np.append(state.first_time, batch.times))
        last_uses = batch.times - derived_column(SINCE_LAST, derived, self._bundle.contract) * SECOND
        is_restart = np.logical_or.accumulate(
            np.append(state.is_restart, last_uses < first_times[1:] - MINUTE)
        )
        witnesses = live & ~(shown[:, self._marks] & self._telling(baseline, is_restart[1:])).any(1)
        limits = self._limits(baseline.usual.tobytes())
        some, of_witnesses = state.of_witnesses.follow(shown[:, :split], witnesses, limits.only(slice(split)))
        others, of_all = state.of_all.follow(shown[:, split:], live, limits.only(slice(split, None)))
        is_open = np.hstack([some, others])
        # In another unit, a number's small values stay within its range, and are as wrong as the rest.
        is_open[:, self._high] |= is_open[:, self._far]

        amounts = np.append(state.amounts, batch.amounts[witnesses])
        ceilings = self._ceilings(amounts, witnesses, is_open, baseline)
        found = Findings(
            symptoms,
            unusual=shown & ~(baseline.usual >= symptoms.normal_from),
            broken=shown & is_open & live[:, None],
            excessive=batch.amounts > ceilings,
            weekly=np.full(len(batch), baseline.weekly),
        )
        return found, replace(
            state,
            baseline=baseline.counting(shown),
            of_witnesses=of_witnesses,
            of_all=of_all,
            times=times[-BLOCK:].copy(),
            amounts=amounts[-SHORT_WINDOW:].copy(),
            first_time=int(first_times[-1]),
            is_restart=bool(is_restart[-1]),
        )

    def _telling(self, baseline: Baseline, is_restart: Bools) -> Bools:
        """(rows, marks). One that most payments bear tells nothing, as all cards are new on a first day.

        After a restart the cards are known, so a flood that comes first is not taken for what is usual.
        """
        usual, trained = baseline.usual[self._marks], self._bundle.frequencies
        # Traffic may really be far denser than training's. Then nearly all of it is crowded.
        presumed = np.isnan(usual) | [bool(trained and trained.new_cards < 0.5), False, usual[2] < NEARLY_ALL]
        telling: Bools = (usual < 0.5) | np.outer(is_restart, presumed)
        return telling

    def _ceilings(self, amounts: Floats, witnesses: Bools, is_open: Bools, baseline: Baseline) -> Floats:
        """For each row, in the unit that amounts now come in. `amounts` end with those of the witnesses."""
        ceilings = np.full(len(witnesses), self._ceiling * baseline.growth[-1])
        inflated, deflated = (
            is_open[:, self._symptoms.place[Symptom(AMOUNT, kind)]] for kind in (Kind.HIGH, Kind.LOW)
        )
        if inflated.any() or deflated.any():
            windows = sliding_window_view(amounts, SHORT_WINDOW)[witnesses.cumsum()]
            units = np.sort(np.abs(windows), axis=1) / self._typical_amount
            # Far lower than in the old unit, since the model no longer sees the amount.
            larger = np.minimum(units[inflated, SHORT_WINDOW // 2], LARGEST_UNIT_ERROR)
            ceilings[inflated] = np.maximum(ceilings[inflated], larger * self._rare_amount)
            # By nearly the largest, so that the first payments of a mended feed bring the old unit back.
            ceilings[deflated] *= units[deflated, -2].clip(1 / LARGEST_UNIT_ERROR, 1)
        return ceilings
