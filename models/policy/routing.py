"""From predictions to actions and reviews, within a policy's budget and its cap on declines."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from ...arrays import FLOAT32_MAX, Bools, Floats, Ints, Texts
from ..ensemble.uncertainty import Prediction
from .actions import APPROVE, CHALLENGE, DECLINE, NO_RULE, REVIEW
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
    ruled: Ints
    """The `Action` that the rules ask for, or `NO_RULE`."""


@dataclass(frozen=True, kw_only=True)
class Routing:
    """The router's result: each payment's action and causes for review, and the quotas' new debts."""

    actions: Ints
    policy_actions: Ints
    """Those that the policy would have taken without rules."""
    referred: Bools
    """Reviewed because a rule says so, outside the budget."""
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
    def declined(self) -> Bools:
        declined: Bools = self.actions == DECLINE
        return declined

    @property
    def reviewed(self) -> Bools:
        return self.referred | self.sampled | self.uncertain | self.resembling | self.audited


class Router:
    """Applies a policy to batches, within its review budget and its cap on declines."""

    def __init__(self, wanted: Policy, usual: Traffic) -> None:
        self.policy = within_budget(wanted, usual)
        """With the threshold that holds while the budget is neither overspent nor underspent."""
        self._quotas = Quotas.of(wanted, usual)
        self._version = cache(self._version_at)  # a quota has few thresholds

    def route(self, evidence: Evidence, debts: Debts) -> Routing:
        policy, quotas, prediction, amounts = self.policy, self._quotas, evidence.prediction, evidence.amounts
        debts, at_risk = dict(debts), policy.costs.of_missed_fraud(amounts)

        def admit(
            name: str, among: Bools, stakes: Floats, bar: float, exempt: Bools | None = None
        ) -> tuple[Bools, Floats]:
            """Which rows pass a quota, and its threshold at each row. Without the quota, that is `bar`."""
            quota: Quota | None = getattr(quotas, name)
            if quota is None:
                return among & (stakes > bar), np.full(len(stakes), float(bar))
            admitted, thresholds, debts[name] = quota.admit(
                stakes, among, evidence.weekly, debts.get(name, 0.0), exempt=exempt
            )
            return admitted, thresholds

        referred = evidence.ruled == REVIEW
        overruled = (evidence.ruled != NO_RULE) & ~referred
        doubts, wanted, challenged, of_approving, saving = policy.weigh(prediction, amounts)
        # A review needs an action that can stand at its deadline, which a challenge cannot.
        unchallenged = challenged & referred
        wanted = wanted | (unchallenged & (saving > 0))
        # An excessive amount stands outside the cap, or a flood of them would use it up.
        counted = wanted & ~evidence.excessive & ~overruled
        capped = counted & ~admit("declines", counted, saving, -np.inf)[0]
        own = np.where(challenged & ~referred, CHALLENGE, APPROVE)
        own[(wanted & ~capped) | evidence.excessive] = DECLINE
        if policy.step_up and capped.any():
            # Or the riskiest payments would pass more easily than those that are challenged.
            cheaper = policy.step_up.expected(of_approving, of_approving - saving) < of_approving
            own[capped & cheaper & ~referred & (amounts >= 0)] = CHALLENGE
            capped &= own == APPROVE
        actions = np.where(overruled, evidence.ruled, own)
        declined, challenged = actions == DECLINE, actions == CHALLENGE
        open_to_review = ~(overruled | referred | challenged)

        unlimited = evidence.odd & ~evidence.degraded & (policy.budget is None) & open_to_review
        doubted = (evidence.odd | evidence.degraded) & open_to_review
        suspects = admit("suspects", doubted & ~unlimited, at_risk, -np.inf)[0] | unlimited

        chances = policy.audit.chances(declined) * ~(referred | challenged)
        audited, divisors = admit("audits", ~suspects, chances / np.maximum(evidence.draws, 1e-30), 1)

        if policy.name == "expected-loss":
            doubts = np.where(capped, of_approving, doubts)
        doubts = np.where(evidence.odd | evidence.cleared | ~open_to_review, -np.inf, doubts)
        stakes = np.where(suspects, 2 * FLOAT32_MAX, doubts)
        admitted, thresholds = admit("reviews", stakes > -np.inf, stakes, policy.threshold, exempt=audited)
        sampled, uncertain = suspects & admitted & (stakes > thresholds), doubts > thresholds

        unnoticed = evidence.resembling & open_to_review & ~(declined | sampled | uncertain)
        resembling, _ = admit("resemblances", unnoticed, at_risk, -np.inf)
        return Routing(
            actions=actions,
            policy_actions=np.where(unchallenged & ~evidence.excessive, CHALLENGE, own),
            referred=referred,
            capped=capped,
            sampled=sampled,
            uncertain=uncertain,
            resembling=resembling,
            audited=audited,
            review_chances=np.where(
                referred | sampled | uncertain | resembling, 1, chances / divisors * ~suspects
            ),
            policy_versions=self._versions(thresholds),
            debts=debts,
        )

    def _versions(self, thresholds: Floats) -> Texts:
        return np.fromiter(map(self._version, thresholds.tolist()), object, len(thresholds))

    def _version_at(self, threshold: float) -> str:
        highest = FLOAT32_MAX if self.policy.name == "expected-loss" else 1
        return replace(self.policy, threshold=min(threshold, highest)).version
