"""From predictions to actions and reviews, within a policy's budget and its cap on declines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import FLOAT32_MAX, Bools, Floats, Ints, Texts
from ..ensemble.uncertainty import Prediction
from .budget import Quotas, within_budget
from .policy import Policy
from .quota import Quota
from .traffic import Traffic

Debts = Mapping[str, float]
"""The token debt of each of the `Quotas`, by its name."""


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The router's inputs: the prediction, amount and data-quality flags of each payment."""

    prediction: Prediction
    amounts: Floats
    cleared: Bools
    """Answered by the student, whose guess is good enough to approve on and for nothing else."""
    odd: Bools
    """An input that the model read is unusual, so that the model's doubt means little."""
    degraded: Bools
    excessive: Bools
    """The amount is far beyond any seen."""
    resembling: Bools
    draws: Floats
    """For audits."""
    weekly: Ints
    """The number of payments in a week, as known by then."""


@dataclass(frozen=True, kw_only=True)
class Routing:
    """The router's result: each payment's action and causes for review, and the quotas' new debts."""

    declined: Bools
    capped: Bools
    """Approved only because of the cap on declines."""
    sampled: Bools
    """Reviewed for being odd or degraded."""
    uncertain: Bools
    resembling: Bools
    audited: Bools
    review_chances: Floats
    policy_versions: Texts
    debts: Debts

    @property
    def reviewed(self) -> Bools:
        return self.sampled | self.uncertain | self.resembling | self.audited


class Router:
    """Applies a policy to batches, within its review budget and its cap on declines."""

    def __init__(self, wanted: Policy, usual: Traffic) -> None:
        self.policy = within_budget(wanted, usual)
        """With the threshold that holds while the budget is neither overspent nor underspent."""
        self._quotas = Quotas.of(wanted, usual)

    def route(self, evidence: Evidence, debts: Debts) -> Routing:
        policy, quotas, prediction, amounts = self.policy, self._quotas, evidence.prediction, evidence.amounts
        debts, at_risk = dict(debts), policy.costs.of_missed_fraud(amounts)

        def admit(
            name: str, among: Bools, stakes: Floats, bar: float, exempt: Bools | None = None
        ) -> tuple[Bools, Floats]:
            """Which rows pass a quota, and its threshold at each row. Without the quota, that is `bar`."""
            quota: Quota | None = getattr(quotas, name)
            stakes = np.where(among, stakes, -np.inf)
            if quota is None:
                return stakes > bar, np.full(len(stakes), float(bar))
            admitted, thresholds, debts[name] = quota.admit(
                stakes, evidence.weekly, debts.get(name, 0), exempt=exempt
            )
            return admitted, thresholds

        # An excessive amount stands outside the cap, or a flood of them would use it up.
        wanted = policy.declines(prediction, amounts) & ~evidence.excessive
        declined, _ = admit("declines", wanted, policy.saving(prediction, amounts), -np.inf)
        capped, declined = wanted & ~declined, declined | evidence.excessive

        unlimited = evidence.odd & ~evidence.degraded & (policy.budget is None)
        suspects, _ = admit("suspects", (evidence.odd | evidence.degraded) & ~unlimited, at_risk, -np.inf)
        suspects |= unlimited

        chances = policy.audit.chances(declined)
        audited, divisors = admit("audits", ~suspects, chances / evidence.draws.clip(min=1e-30), 1)

        doubts = policy.doubt(prediction, amounts)
        if policy.name == "expected-loss":
            doubts = np.where(capped, policy.costs.expected(prediction.probability, amounts)[0], doubts)
        doubts = np.where(evidence.odd | evidence.cleared, -np.inf, doubts)
        stakes = np.where(suspects, 2 * FLOAT32_MAX, doubts)
        admitted, thresholds = admit("reviews", stakes > -np.inf, stakes, policy.threshold, exempt=audited)
        sampled, uncertain = suspects & admitted & (stakes > thresholds), doubts > thresholds

        unnoticed = evidence.resembling & ~(declined | sampled | uncertain)
        resembling, _ = admit("resemblances", unnoticed, at_risk, -np.inf)
        return Routing(
            declined=declined,
            capped=capped,
            sampled=sampled,
            uncertain=uncertain,
            resembling=resembling,
            audited=audited,
            review_chances=np.where(sampled | uncertain | resembling, 1, chances / divisors * ~suspects),
            policy_versions=self._versions(thresholds),
            debts=debts,
        )

    def _versions(self, thresholds: Floats) -> Texts:
        distinct, places = np.unique(thresholds, return_inverse=True)
        highest = FLOAT32_MAX if self.policy.name == "expected-loss" else 1
        versions = [replace(self.policy, threshold=min(one, highest)).version for one in distinct.tolist()]
        return np.array(versions, dtype=object)[places]
