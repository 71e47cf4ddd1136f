"""Estimates of the live fraud rate, precision and recall, corrected for labels that have not come yet."""

from dataclasses import dataclass
from typing import Self

import pandas as pd

from ...clock import DAY
from ...models.metrics.counting import ratio
from ...models.policy.reasons import Reason
from ..ledger.ledger import Ledger, Snapshot
from .delays import Delays
from .reject_inference import impute_challenges
from .weights import MOST_ROWS, complaint_delays, weigh

WINDOW = 30 * DAY


@dataclass(frozen=True)
class Estimates:
    """Weighted estimates for decided payments. Precision and recall are of the policy's own declines."""

    payments: int
    reported_frauds: int
    naive_fraud_rate: float | None
    """As if every payment without a label were genuine."""
    fraud_rate: float | None
    precision: float | None
    recall: float | None
    policy_declines: int
    """What `precision` is a share of. The policy declines these, whatever a rule or a review made of it."""
    reviewed_policy_declines: int
    """Those of them that went to review, and so are not on the route `declined`."""
    audited_approvals: int
    fraud_in_audited_approvals: float | None
    """The one figure that includes fraud which nobody will ever report."""

    @classmethod
    def of(cls, weighed: pd.DataFrame) -> Self:
        rows = impute_challenges(weighed[~weighed.backfill]).reset_index(drop=True)
        frauds, declined = rows.share[rows.is_fraud].sum(), rows.share[rows.policy_declined].sum()
        caught, reported = rows.share[rows.is_fraud & rows.policy_declined].sum(), (rows.label == 1).sum()
        blind_to_own = _is_blind(rows[rows.policy_declined])
        blind = blind_to_own or _is_blind(rows)
        only_frauds = not rows.share[rows.label != 1].any()
        audited = rows[(rows.reason == Reason.AUDIT) & ~rows.declined & rows.label.notna()]
        return cls(
            payments=round(rows.stands_for.sum()),
            reported_frauds=int(reported),
            naive_fraud_rate=ratio(reported, rows.stands_for.sum()),
            fraud_rate=None if blind or only_frauds else ratio(frauds, rows.share.sum()),
            precision=None if blind_to_own else ratio(caught, declined),
            recall=None if blind else ratio(caught, frauds),
            policy_declines=round(rows.stands_for[rows.policy_declined].sum()),
            reviewed_policy_declines=round(rows.stands_for[rows.policy_declined & rows.reviewed].sum()),
            audited_approvals=len(audited),
            fraud_in_audited_approvals=ratio(audited.is_fraud.sum(), len(audited)),
        )


def _is_blind(rows: pd.DataFrame) -> bool:
    """Only audits stand for the automatic declines, unless labels come for most of them anyway."""
    automatic = rows[rows.declined & (rows.review_chance < 1)]
    return bool(automatic.label.isna().mean() > 0.5 and not (automatic.source == "investigator").any())


@dataclass(frozen=True)
class Latency:
    """The verification latency of one label source, in days."""

    labels: int
    median_seen: float
    median: float | None
    ninetieth_percentile: float | None

    @classmethod
    def of(cls, delays: pd.DataFrame) -> Self:
        fitted = Delays.fit(delays.delay.to_numpy(), delays.age.to_numpy())
        median, ninetieth = (delay and delay / DAY for delay in map(fitted.quantile, (0.5, 0.9)))
        return cls(len(delays), float(delays.delay.median()) / DAY, median, ninetieth)


@dataclass(frozen=True)
class Status:
    """The live estimates, with the verification latency of each label source."""

    estimates: Estimates
    latency: dict[str, Latency]

    @classmethod
    def of(cls, ledger: Ledger, snapshot: Snapshot, window: int = WINDOW, most: int = MOST_ROWS) -> Self:
        """The estimates are for the `window` before the snapshot; the latencies use the whole ledger."""
        return cls.given(
            ledger.delays(snapshot), ledger.facts(snapshot, snapshot.at - window, most), snapshot
        )

    @classmethod
    def given(cls, seen: pd.DataFrame, facts: pd.DataFrame, snapshot: Snapshot) -> Self:
        """From the ledger's `delays` and `facts`."""
        weighed = weigh(facts, complaint_delays(seen), snapshot.at)
        # A history sends its genuine payments under this source too, but none of those was charged back.
        by_source = seen[seen.is_fraud | (seen.source != "chargeback")].groupby("source")
        return cls(Estimates.of(weighed), {str(source): Latency.of(delays) for source, delays in by_source})
