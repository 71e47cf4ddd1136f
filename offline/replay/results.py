"""What a replay came to: money, the queue, and detection day by day."""

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...models.metrics.counting import ratio
from ...models.metrics.detection import Ranking
from ...models.traffic import drift
from ...stream import clock
from ...stream.clock import DAY, HOUR, MINUTE
from ...stream.decisions import TIME
from .run import Replay


@dataclass(frozen=True)
class Results:
    replay: Replay

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each payment with its fate. A payment of unknown truth costs nothing."""
        replay, history = self.replay, self.replay.period.rows
        fates, costs = replay.fates, replay.scenario.plan.policy.costs
        period = slice(replay.period.start, None)
        rows: pd.DataFrame = replay.decisions.select(
            ["route", "action", "fraud_probability", "model_version"]
        ).to_pandas()
        amounts, stopped = history.transactions.amounts, fates.stopped[period]
        at_stake = costs.of_missed_fraud(amounts) * (history.labels == 1)
        return rows.assign(
            time=history.transactions.times,
            label=history.labels,
            reviewed=rows.route == "review",
            settled_at=fates.settled_at[period],
            verdict_time=fates.verdict_times[period],
            label_time=fates.label_times[period],
            at_stake=at_stake,
            lost_to_fraud=at_stake * ~stopped,
            lost_to_declines=costs.of_false_decline(amounts) * (stopped & (history.labels == 0)),
        )

    @property
    def unit(self) -> int:
        """A day, or an hour if the replay is too short to be told in days."""
        return DAY if np.ptp(self.rows.time) >= 4 * DAY else HOUR

    def decisions(self) -> pa.Table:
        """The decision's fields, and how it ended, in the order of the files."""
        replay, rows = self.replay, self.rows
        by = np.select([rows.verdict_time.notna(), rows.reviewed], ["investigator", "deadline"], "model")
        ending = {
            "scenario": pa.repeat(replay.scenario.name, len(rows)),
            "final_action": pa.array(
                np.where(replay.fates.stopped[replay.period.start :], "decline", "approve")
            ),
            "final_decided_by": pa.array(by),
            "final_decided_at": pa.array(rows.settled_at.fillna(rows.time).to_numpy(np.int64), TIME),
        }
        table = pa.table({name: replay.decisions[name] for name in replay.decisions.column_names} | ending)
        return table.take(replay.period.rows.places.argsort())

    def summary(self) -> dict[str, Any]:
        rows, replay = self.rows, self.replay
        cost = float(rows.lost_to_fraud.sum() + rows.lost_to_declines.sum())
        waits = (rows.verdict_time - rows.time).dropna()
        declined, frauds = (rows.action == "decline") & rows.label.notna(), rows.label == 1
        return {
            "name": replay.scenario.name,
            "rows": len(rows),
            "average_precision": _average_precision(rows),
            "fraud_rate": ratio(frauds.sum(), rows.label.count()),
            "precision": ratio((declined & frauds).sum(), declined.sum()),
            "recall": ratio((declined & frauds).sum(), frauds.sum()),
            "review_rate": float(rows.reviewed.mean()),
            "missed_deadlines": int((rows.reviewed & rows.verdict_time.isna()).sum()),
            "mean_wait_minutes": ratio(waits.sum() / MINUTE, len(waits)),
            "lost_to_fraud": float(rows.lost_to_fraud.sum()),
            "lost_to_false_declines": float(rows.lost_to_declines.sum()),
            "cost": cost,
            "saved": float(rows.at_stake.sum()) - cost,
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
        sums = units[["at_stake", "lost_to_fraud", "lost_to_declines"]].sum()
        cost = sums.lost_to_fraud + sums.lost_to_declines
        timeline = pd.DataFrame(
            {
                "cost": cost.cumsum(),
                "saved": (sums.at_stake - cost).cumsum(),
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
