"""Turning a share of traffic into a threshold."""

import math
from dataclasses import replace

import numpy as np

from .arrays import FLOAT32_MAX
from .policy import Policy
from .traffic import Traffic

AUDITS_AT_MOST = 0.15
"""Of a budget. Larger audit shares are scaled down to this."""
ALWAYS_SPENT = 1 / 3
"""Of what a budget leaves for doubts, however much was overspent: the greatest doubts are worth the most."""


def within_budget(policy: Policy, traffic: Traffic, overspent: float = 0) -> Policy:
    """The policy that would have reviewed its budget's share of this traffic, for all reasons together.

    `overspent` is a share to make up for. Forced reviews count, but no budget holds them back.
    """
    if policy.budget is None:
        return policy
    audit, prediction = policy.audit, traffic.prediction
    audits = float(audit.chances(policy.declines(prediction, traffic.amounts)).mean())
    if audits > (allowed := AUDITS_AT_MOST * policy.budget):
        approvals, declines = (round(s * allowed / audits, 6) for s in (audit.approvals, audit.declines))
        audit, audits = replace(audit, approvals=approvals, declines=declines), allowed

    left = policy.budget - audits - _usually_forced(traffic)
    reviews = int(max(left - overspent, ALWAYS_SPENT * left) * len(traffic))
    doubts = np.sort(policy.doubt(prediction, traffic.amounts)[~traffic.forced])[::-1]
    if reviews <= 0:
        threshold = FLOAT32_MAX if policy.name == "expected-loss" else 1
    else:
        # Rounded up, so that rows which tie at the threshold stay out together.
        threshold = math.ceil(doubts[reviews] * 1e6) / 1e6 if reviews < len(doubts) else 0
    if policy.name != "expected-loss":
        threshold = min(threshold, 1)
    return replace(policy, threshold=max(threshold, policy.threshold), audit=audit, budget=None)


def _usually_forced(traffic: Traffic) -> float:
    """A median over stretches of it, for a burst that is over says nothing of what comes next."""
    stretches = np.array_split(traffic.forced, min(5, len(traffic)))
    return float(np.median([stretch.mean() for stretch in stretches]))
