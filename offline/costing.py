"""What decisions cost, and under which policy, as `evaluate` and `replay` both report it.

A card payment cannot wait for a person, so the main figures go by each decision's `action`, reviewed or not.
Those for payments that can be held until their verdict stand beside them, as `if_held`.
"""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Bools, Floats
from ..models.metrics.tradeoff import Portion
from ..models.policy.policy import Costs, Policy


@dataclass(frozen=True)
class Losses:
    """The errors among payments of known truth, and their cost."""

    cost: float
    lost_to_fraud: float
    lost_to_false_declines: float
    saved: float  # against approving all
    missed_fraud: Portion  # of all fraud
    false_declines: Portion  # of all genuine payments

    @classmethod
    def count(cls, is_fraud: Bools, amounts: Floats, declined: Bools, costs: Costs) -> Self:
        lost = cost_of_errors(is_fraud, amounts, declined, costs)
        return cls(
            cost=float(lost.sum()),
            lost_to_fraud=float(lost[is_fraud].sum()),
            lost_to_false_declines=float(lost[~is_fraud].sum()),
            saved=float(costs.of_missed_fraud(amounts[is_fraud]).sum() - lost.sum()),
            missed_fraud=Portion.of(is_fraud & ~declined, is_fraud, amounts),
            false_declines=Portion.of(~is_fraud & declined, ~is_fraud, amounts),
        )


@dataclass(frozen=True)
class Costing:
    """A policy's losses, without and with the verdicts on its reviews."""

    policy: Policy
    by_action: Losses
    if_held: Losses

    @classmethod
    def count(
        cls, policy: Policy, is_fraud: Bools, amounts: Floats, *, at_once: Bools, if_held: Bools
    ) -> Self:
        """`at_once` and `if_held` say which payments are declined in either case."""
        by_action, held = (Losses.count(is_fraud, amounts, each, policy.costs) for each in (at_once, if_held))
        return cls(policy, by_action, held)

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self.policy.name,
            "policy_description": describe(self.policy),
            **asdict(self.by_action),
            "if_held": asdict(self.if_held),
        }


def cost_of_errors(is_fraud: Bools, amounts: Floats, declined: Bools, costs: Costs) -> Floats:
    """For each payment; nothing where the decision was right."""
    if_wrong = np.where(is_fraud, costs.of_missed_fraud(amounts), costs.of_false_decline(amounts))
    return np.where(is_fraud != declined, if_wrong, 0.0)


def describe(policy: Policy) -> str:
    """
    >>> describe(Policy(0.4, "entropy", budget=None))
    'entropy above 0.4 bits'
    >>> describe(Policy(0, "expected-loss", budget=0.015))
    'expected-loss within a 1.5% review budget'
    >>> describe(Policy(0, "expected-loss", budget=0.01, max_declines=0.005))
    'expected-loss within a 1% review budget with at most 0.5% declined'
    """
    words: list[str] = [policy.name]
    if policy.threshold or policy.budget is None:
        words.append(f"above {policy.threshold:,g}" + ("" if policy.name == "expected-loss" else " bits"))
    if policy.budget is not None:
        words.append(f"within a {policy.budget * 100:g}% review budget")
    if policy.max_declines is not None:
        words.append(f"with at most {policy.max_declines * 100:g}% declined")
    return " ".join(words)
