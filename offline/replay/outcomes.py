"""What becomes of each payment after its decision, and the labels that this brings."""

import numpy as np
import pyarrow as pa

from ... import clock
from ...arrays import Floats
from ...feedback.labels.decoding import LABELS
from ...stream.batches import Decisions
from ..history import History
from .simulated_world import Investigators, LabelDelay, Queue


class PaymentOutcomes:
    """The simulated reviews, verdicts and chargebacks of a whole history, as columns.

    Random numbers are drawn by row at the start, so that all scenarios share them.
    """

    def __init__(
        self, history: History, delay: LabelDelay, investigators: Investigators, review_window: int, seed: int
    ) -> None:
        self._history, self._delay, self._queue = history, delay, Queue(investigators, review_window)
        for_delays, for_errors = np.random.default_rng(seed).spawn(2)
        self.verdicts = (history.labels == 1) ^ (for_errors.random(len(history)) < investigators.error_rate)
        self.label_times = delay.times(history, for_delays).clip(max=clock.LATEST)
        """When the label from outside comes; NaN if none comes."""
        self.verdict_times: Floats = np.full(len(history), np.nan)
        self.settled_at: Floats = np.full(len(history), np.nan)
        """When a review ends, by verdict or deadline."""
        self.stopped = np.zeros(len(history), dtype=bool)
        self._assumed = history.gaps_in_label_times & delay.as_stated
        self._told = np.zeros((2, len(history)), dtype=bool)

    def follow(self, start: int, decisions: Decisions) -> None:
        """Play out the decisions on the rows from `start` on."""
        rows = start + np.arange(len(decisions))
        cases = rows[decisions.reviewed]
        self.settled_at[cases], answered = self._queue.settle(self._history.transactions.times[cases])
        # Where the history does not know the truth, no verdict can be made up.
        judged = cases[answered & ~np.isnan(self._history.labels[cases])]
        self.verdict_times[judged] = self.settled_at[judged]
        self.stopped[rows] = decisions.declined
        self.stopped[judged] = self.verdicts[judged]
        if self._delay.needs_payment:
            self.label_times[rows[self.stopped[rows]]] = np.nan

    def new_labels(self, rows: int, now: int) -> pa.Table:
        """The labels of the first `rows` payments that have come by `now`, and were not returned before."""
        history, tables = self._history, []
        sources = {
            "chargeback": (self.label_times, history.labels == 1),
            "investigator": (self.verdict_times, self.verdicts),
        }
        for told, (source, (times, is_fraud)) in zip(self._told, sources.items(), strict=True):
            due = np.flatnonzero((times[:rows] <= now) & ~told[:rows])
            told[due], known = True, times[due].astype(np.int64)
            columns = (
                history.transactions.ids[due],
                is_fraud[due],
                [source] * len(due),
                known,
                history.fraud_types[due],
            )
            assumed = self._assumed[due] & (source == "chargeback")
            tables.append(pa.table([*columns, known, assumed, assumed & ~is_fraud[due]], schema=LABELS))
        return pa.concat_tables(tables)
