"""Turning a share of traffic into a threshold."""

import math
from dataclasses import replace

import numpy as np

from .arrays import FLOAT32_MAX
from .policy import Policy
from .traffic import Traffic

AUDITS_AT_MOST = 0.15
"""Of a budget. Larger audit shares are scaled down to this."""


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

    reviews = int((policy.budget - overspent - audits - traffic.forced.mean()) * len(traffic))
    doubts = np.sort(policy.doubt(prediction, traffic.amounts)[~traffic.forced])[::-1]
    if reviews <= 0:
        threshold = FLOAT32_MAX if policy.name == "expected-loss" else 1
    else:
        # Rounded up, so that rows which tie at the threshold stay out together.
        threshold = math.ceil(doubts[reviews] * 1e6) / 1e6 if reviews < len(doubts) else 0
    if policy.name != "expected-loss":
        threshold = min(threshold, 1)
    return replace(policy, threshold=max(threshold, policy.threshold), audit=audit, budget=None)
