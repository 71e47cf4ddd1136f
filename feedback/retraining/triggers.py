"""Retraining triggers: a schedule, a count of new labels, and drift."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from ...clock import DAY
from ...models.bundle import Bundle, Origin
from ...models.policy.reasons import Reason
from ...models.policy.traffic import SAMPLE_ROWS, drift
from ..ledger.ledger import Ledger
from .registry import Record

PAUSE = DAY
"""Of event time between two attempts, unless the schedule is quicker: drift lasts, and labels take time."""

FEWEST_FOR_DRIFT = 2000


@dataclass(frozen=True, kw_only=True)
class Triggers:
    """The thresholds at which a retraining is due. None turns a trigger off."""

    every: int | None = 14 * DAY
    labels: int | None = None
    drift: float | None = None

    def reason(
        self, now: int, champion: Origin, record: Record, ledger: Ledger, drift: Callable[[], float | None]
    ) -> str | None:
        """Why a retraining is due, if it is."""
        own = [event for event in record.events if event.by == "feedback"]  # a lost round puts nothing off
        attempts = [event.snapshot.at for event in own if event.snapshot]
        if attempts and now - attempts[-1] < min(PAUSE, self.every or PAUSE):
            return None
        judged = [event.snapshot for event in own if event.snapshot and event.scores]
        # Of equal times the first wins: a gate's own snapshot also tells which labels were sent later.
        learned = max(
            [*judged, ledger.snapshot(champion.known_at or champion.last_time)], key=attrgetter("at")
        )
        if self.every and now - learned.at >= self.every:
            return "on schedule"
        is_near = self.labels and ledger.may_have_labels(self.labels, learned, now)
        if self.labels and is_near and (count := ledger.labels_between(learned, now)) >= self.labels:
            return f"after {count:,} new labels"
        if self.drift and (index := drift()) and index >= self.drift:
            return f"on a drift of {index:.2f}"
        return None


def drift_of(champion: Bundle, ledger: Ledger) -> float | None:
    """The population stability index of the champion's latest scores against those from its training."""
    latest = ledger.latest_decisions(SAMPLE_ROWS)
    own = latest[(latest.model_version == champion.version) & (latest.reason != Reason.DEGRADED)]
    return (
        drift(champion.usual.probability, own.fraud_probability.to_numpy())
        if len(own) >= FEWEST_FOR_DRIFT
        else None
    )
