"""What becomes of each payment after its decision, and the labels that this brings."""

import numpy as np
import pyarrow as pa

from ... import clock
from ...arrays import Bools, Floats, Ints
from ...feedback.labels.challenges import AUTHENTICATION
from ...feedback.labels.decoding import LABELS
from ...models.policy.policy import StepUp
from ...stream.batches import Decisions
from ..history import History
from .simulated_world import Investigators, LabelDelay, Queue

CHALLENGE_TIME = clock.MINUTE


class PaymentOutcomes:
    """The simulated reviews, verdicts, challenges and chargebacks of a whole history, as columns.

    Random numbers are drawn by row at the start, so that all scenarios share them.
    """

    def __init__(
        self,
        history: History,
        delay: LabelDelay,
        investigators: Investigators,
        review_window: int,
        seed: int,
        step_up: StepUp | None = None,
    ) -> None:
        self._history, self._delay, self._queue = history, delay, Queue(investigators, review_window)
        self._quickest_verdict = investigators.delay
        for_delays, for_errors, for_challenges = np.random.default_rng(seed).spawn(3)
        failing = step_up.failing(history.labels == 1) if step_up else 0
        self.would_fail: Bools = for_challenges.random(len(history)) < failing
        self.result_times: Floats = np.full(len(history), np.nan)
        """When a challenge's result comes."""
        self.verdicts = (history.labels == 1) ^ (for_errors.random(len(history)) < investigators.error_rate)
        self.label_times = delay.times(history, for_delays).clip(max=clock.LATEST)
        """When the label from outside comes; NaN if none comes."""
        self.verdict_times: Floats = np.full(len(history), np.nan)
        self.settled_at: Floats = np.full(len(history), np.nan)
        """When a review ends, by verdict or deadline."""
        self.stopped = np.zeros(len(history), dtype=bool)
        self._assumed = history.gaps_in_label_times & delay.as_stated
        self._told = np.zeros((3, len(history)), dtype=bool)

    def follow(self, start: int, decisions: Decisions) -> None:
        """Play out the decisions on the rows from `start` on."""
        rows = start + np.arange(len(decisions))
        cases = rows[decisions.reviewed]
        self.settled_at[cases], answered = self._queue.settle(self._history.transactions.times[cases])
        # Where the history does not know the truth, no verdict can be made up.
        judged = cases[answered & ~np.isnan(self._history.labels[cases])]
        self.verdict_times[judged] = self.settled_at[judged]
        self.stopped[rows] = decisions.declined | (decisions.challenged & self.would_fail[rows])
        tested = rows[decisions.challenged & ~np.isnan(self._history.labels[rows])]
        self.result_times[tested] = self._history.transactions.times[tested] + CHALLENGE_TIME
        self.stopped[judged] = self.verdicts[judged]
        if self._delay.needs_payment:
            self.label_times[rows[self.stopped[rows]]] = np.nan

    @property
    def may_be_accused(self) -> Bools:
        rows: Bools = (self._history.labels == 1) | self.verdicts
        return rows

    def accused_at(self, rows: Ints) -> Floats:
        """When each of these decided payments gets its first standing label of fraud; NaN for never."""
        return self._accused_at(rows, self.verdict_times[rows])

    def soonest_accused_at(self, rows: Ints) -> Floats:
        """The same for payments yet to be decided, were all reviewed at once."""
        return self._accused_at(rows, self._history.transactions.times[rows] + float(self._quickest_verdict))

    def _accused_at(self, rows: Ints, verdict_times: Floats) -> Floats:
        is_fraud = self._history.labels[rows] == 1
        outside = np.maximum(self.label_times[rows], self._history.transactions.times[rows])
        verdicts = np.where(self.verdicts[rows] & ~(outside <= verdict_times), verdict_times, np.nan)
        soonest: Floats = np.fmin(np.where(is_fraud, outside, np.nan), verdicts)
        return soonest

    def new_labels(self, rows: int, now: int) -> pa.Table:
        """The labels of the first `rows` payments that have come by `now`, and were not returned before."""
        history, tables = self._history, []
        sources = {
            "chargeback": (self.label_times, history.labels == 1),
            "investigator": (self.verdict_times, self.verdicts),
            AUTHENTICATION: (self.result_times, self.would_fail),
        }
        for told, (source, (times, is_fraud)) in zip(self._told, sources.items(), strict=True):
            due = np.flatnonzero((times[:rows] <= now) & ~told[:rows])
            told[due], known = True, times[due].astype(np.int64)
            columns = (
                history.transactions.ids[due],
                is_fraud[due],
                [source] * len(due),
                known,
                [None] * len(due) if source == AUTHENTICATION else history.fraud_types[due],
            )
            assumed = self._assumed[due] & (source == "chargeback")
            tables.append(pa.table([*columns, known, assumed, assumed & ~is_fraud[due]], schema=LABELS))
        return pa.concat_tables(tables)
