"""The results of a replay: costs, the review queue, and detection day by day."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ... import clock
from ...clock import DAY, HOUR, MINUTE
from ...feedback.labels.challenges import AUTHENTICATION
from ...models.metrics.counting import ratio
from ...models.metrics.detection import Ranking
from ...models.policy.actions import Action
from ...models.policy.traffic import drift
from ...stream.batches import TIME
from ..costing import Costing
from .rule_results import rule_results
from .run import Replay


@dataclass(frozen=True)
class Results:
    """The metrics of one replay, in total and over time."""

    replay: Replay

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each payment with its decision and its outcome."""
        replay, history = self.replay, self.replay.period.rows
        outcomes, period = replay.outcomes, slice(replay.period.start, None)
        rows: pd.DataFrame = replay.decisions.select(
            ["route", "action", "fraud_probability", "model_version", "decided_by"]
        ).to_pandas()
        return rows.assign(
            time=history.transactions.times,
            amount=history.transactions.amounts,
            label=history.labels,
            reviewed=rows.route == "review",
            declined=rows.action == "decline",
            challenged=rows.action == "challenge",
            failed=(rows.action == "challenge") & outcomes.would_fail[period],
            declined_if_held=outcomes.stopped[period],
            settled_at=outcomes.settled_at[period],
            verdict_time=outcomes.verdict_times[period],
            label_time=outcomes.label_times[period],
        )

    @cached_property
    def costing(self) -> Costing:
        return self._costing(self.rows)

    @property
    def unit(self) -> int:
        """A day, or an hour if the replay is too short to be told in days."""
        return DAY if np.ptp(self.rows.time) >= 4 * DAY else HOUR

    def decisions(self) -> pa.Table:
        """The decision's fields, and how it ended, in the order of the files."""
        replay, rows = self.replay, self.rows
        enders = {
            "investigator": rows.verdict_time.notna(),
            "deadline": rows.reviewed,
            AUTHENTICATION: rows.challenged,
        }
        by = np.select(list(enders.values()), list(enders), rows.decided_by.to_numpy(str))
        ending = {
            "scenario": pa.repeat(replay.scenario.name, len(rows)),
            "final_action": pa.array(
                np.where(replay.outcomes.stopped[replay.period.start :], "decline", "approve")
            ),
            "final_decided_by": pa.array(by),
            "final_decided_at": pa.array(rows.settled_at.fillna(rows.time).to_numpy(np.int64), TIME),
        }
        table = pa.table({name: replay.decisions[name] for name in replay.decisions.column_names} | ending)
        return table.take(replay.period.rows.places.argsort())

    def summary(self) -> dict[str, Any]:
        rows, replay = self.rows, self.replay
        waits = (rows.verdict_time - rows.time).dropna()
        declined, frauds = rows.label.notna() & (replay.policy_actions == Action.DECLINE), rows.label == 1
        return {
            "name": replay.scenario.name,
            "rows": len(rows),
            **self.costing.summary(),
            "average_precision": _average_precision(rows),
            "fraud_rate": ratio(frauds.sum(), rows.label.count()),
            "precision": ratio((declined & frauds).sum(), declined.sum()),
            "recall": ratio((declined & frauds).sum(), frauds.sum()),
            "review_rate": float(rows.reviewed.mean()),
            "missed_deadlines": int((rows.reviewed & rows.verdict_time.isna()).sum()),
            "mean_wait_minutes": ratio(waits.sum() / MINUTE, len(waits)),
            "rules": [asdict(result) for result in rule_results(replay)],
            "promotions": sum(event.kind == "promoted" for event in replay.retrainings),
            "retrainings": [
                {
                    "time": clock.stamp(event.snapshot.at),
                    "outcome": event.kind,
                    "version": event.version,
                    "why": event.why,
                }
                for event in replay.retrainings
                if event.snapshot
            ],
        } | asdict(replay.status)

    @cached_property
    def timeline(self) -> pd.DataFrame:
        """One row for each `unit` of time that had payments, indexed by its start."""
        rows = self.rows.assign(
            wait=(self.rows.verdict_time - self.rows.time) / MINUTE, queue=self._queue_lengths()
        )
        units = rows.groupby(rows.time // self.unit * self.unit)
        costings = [self._costing(part) for _, part in units]
        timeline = pd.DataFrame(
            {
                "cost": np.cumsum([each.by_action.cost for each in costings]),
                "cost_if_held": np.cumsum([each.if_held.cost for each in costings]),
                "saved": np.cumsum([each.by_action.saved for each in costings]),
                "review_rate": units.reviewed.mean(),
                "queue": units.queue.max(),
                "wait": units.wait.mean(),
                "average_precision": [_average_precision(part) for _, part in units],
                "drift": [self._drift(part) for _, part in units],
            },
            dtype=float,
        )
        frauds = rows[rows.label == 1]
        known = np.sort(np.fmin(frauds.label_time, frauds.verdict_time))
        ends = timeline.index.to_numpy() + self.unit
        return timeline.assign(frauds=frauds.time.searchsorted(ends), frauds_known=known.searchsorted(ends))

    def _costing(self, rows: pd.DataFrame) -> Costing:
        known = rows[rows.label.notna()]
        return Costing.count(
            self.replay.scenario.plan.policy,
            (known.label == 1).to_numpy(),
            known.amount.to_numpy(),
            at_once=(known.declined | known.failed).to_numpy(),
            if_held=known.declined_if_held.to_numpy(),
            challenged=known.challenged.to_numpy(),
        )

    def _queue_lengths(self) -> pd.Series:
        """The open cases just after each payment."""
        rows = self.rows
        return rows.reviewed.cumsum() - np.sort(rows.settled_at.dropna()).searchsorted(rows.time)

    def _drift(self, rows: pd.DataFrame) -> float | None:
        version = rows.model_version.iloc[-1]
        scores = rows.fraud_probability[rows.model_version == version].to_numpy()
        # On fewer rows the index would be mostly noise.
        return drift(self.replay.bundles[version].usual.probability, scores) if len(scores) >= 200 else None


def _average_precision(rows: pd.DataFrame) -> float | None:
    known = rows[rows.label.notna()]
    return (
        Ranking((known.label == 1).to_numpy(), known.fraud_probability.to_numpy()).curve().average_precision()
    )
