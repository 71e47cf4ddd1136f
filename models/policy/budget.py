"""The quotas by which a policy holds its review budget and its cap on declines.

Their thresholds come from the scores that the model gave its held-out rows. Where live traffic differs
from those, a quota runs into debt or credit, and that moves its threshold.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ...arrays import FLOAT32_MAX, Floats
from .policy import DEFAULT_BUDGET, Audit, Policy
from .quota import LEVELS, Quota, rising
from .traffic import Traffic

AUDITS_AT_MOST = 0.15
"""Of a budget. Larger audit shares are scaled down to this."""
SUSPECTS_AT_MOST = 1 / 3
"""Of a budget, for odd payments and the sample of an incident: they must not crowd out the real doubts."""
RESEMBLANCES_AT_MOST = 2
"""Times `extra_reviews`. Ordinary traffic takes that share, and the frauds of an attack come on top."""
DECLINES_AIMED_AT = 0.92
"""Of their cap, which leaves room for the quota's slack."""


@dataclass(frozen=True, kw_only=True)
class Quotas:
    """The token buckets of one policy.

    Without a budget, reviews have only `suspects`, which then holds only for the payments of an incident.
    """

    suspects: Quota
    reviews: Quota | None = None
    audits: Quota | None = None
    resemblances: Quota | None = None
    declines: Quota | None = None

    @classmethod
    def of(cls, policy: Policy, usual: Traffic) -> Self:
        budget = DEFAULT_BUDGET if policy.budget is None else policy.budget
        by_amount = _by_stake(policy.costs.of_missed_fraud(usual.amounts))
        quotas = cls(suspects=Quota(SUSPECTS_AT_MOST * budget, by_amount, slack=0.03))
        if policy.max_declines is not None:
            declined = policy.declines(usual.prediction, usual.amounts)
            by_saving = _by_stake(policy.saving(usual.prediction, usual.amounts)[declined])
            declines = Quota(DECLINES_AIMED_AT * policy.max_declines, by_saving, slack=0.05, least_capacity=4)
            quotas = replace(quotas, declines=declines)
        if policy.budget is None:
            return quotas
        # The traffic that the thresholds pass: more in credit, the budget around 0, and less in debt.
        spending = np.interp(LEVELS, [-0.4, -0.15, 0.15, 0.75, 0.8], [3, 1, 1, 0.05, 0])
        # An audit's stake is its chance over its draw, so a threshold divides every chance alike.
        divisors = 2 ** np.interp(LEVELS, [0.5, 1], [0, 8])
        in_an_attack = RESEMBLANCES_AT_MOST * policy.extra_reviews
        return replace(
            quotas,
            reviews=Quota(budget, _doubts(policy, usual, spending, _beyond(0.8)), slack=0.05),
            audits=Quota(2 * AUDITS_AT_MOST * budget, divisors, slack=0.03),
            resemblances=Quota(in_an_attack, by_amount, slack=0.1) if in_an_attack else None,
        )


def within_budget(policy: Policy, usual: Traffic) -> Policy:
    """The policy with the threshold and the audits that would have spent its budget on this traffic."""
    if policy.budget is None:
        return policy
    (threshold,) = _doubts(policy, usual, np.ones(1), np.zeros(1))
    return replace(policy, threshold=float(threshold), audit=_affordable(policy, usual))


def _doubts(policy: Policy, usual: Traffic, spending: Floats, doublings: Floats) -> Floats:
    """The thresholds that would have spent these multiples of what the budget leaves for doubts."""
    budget, declined = policy.budget or 0, policy.declines(usual.prediction, usual.amounts)
    audits = float(_affordable(policy, usual).chances(declined).mean())
    left = budget - audits - min(_usually_forced(usual), SUSPECTS_AT_MOST * budget)
    doubts = np.where(usual.forced, 0, policy.doubt(usual.prediction, usual.amounts))
    thresholds = rising(doubts, left * spending - doublings) if budget else np.full(len(spending), np.inf)
    return thresholds.clip(policy.threshold, FLOAT32_MAX if policy.name == "expected-loss" else 1)


def _by_stake(usual: Floats) -> Floats:
    """All pass until the debt mounts, and then ever fewer."""
    return rising(usual, np.interp(LEVELS, [0.3, 0.45, 0.6, 0.75], [1, 0.25, 0.03, 0]) - _beyond(0.75))


def _beyond(level: float) -> Floats:
    """How often a threshold is doubled, once the debt is past the level at which no usual stake passes."""
    return ((LEVELS - level) * 20).clip(min=0).round()


def _affordable(policy: Policy, usual: Traffic) -> Audit:
    audit, allowed = policy.audit, AUDITS_AT_MOST * (policy.budget or 0)
    wanted = float(audit.chances(policy.declines(usual.prediction, usual.amounts)).mean())
    if wanted <= allowed:
        return audit
    approvals, declines = (round(share * allowed / wanted, 6) for share in (audit.approvals, audit.declines))
    return replace(audit, approvals=approvals, declines=declines)


def _usually_forced(traffic: Traffic) -> float:
    """A median over stretches of it, for a burst that is over says nothing of what comes next."""
    stretches = np.array_split(traffic.forced, min(5, len(traffic)))
    return float(np.median([stretch.mean() for stretch in stretches]))
