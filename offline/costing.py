"""What decisions cost, and under which policy, as `evaluate` and `replay` both report it.

A card payment cannot wait for a person, so the main figures go by each decision's `action`, reviewed or not.
Those for payments that can be held until their verdict stand beside them, as `if_held`.
"""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from ..arrays import Bools, Floats
from ..models.metrics.counting import ratio
from ..models.metrics.tradeoff import Portion
from ..models.policy.policy import Policy, StepUp


@dataclass(frozen=True)
class Losses:
    """The errors among payments of known truth, and their cost."""

    cost: float  # with the fees of any challenges
    lost_to_fraud: float
    lost_to_false_declines: float
    saved: float  # against approving all
    missed_fraud: Portion  # of all fraud
    false_declines: Portion  # of all genuine payments

    @classmethod
    def count(
        cls, policy: Policy, is_fraud: Bools, amounts: Floats, stopped: Bools | Floats, challenged: Bools
    ) -> Self:
        errors = policy.loss(is_fraud, amounts, stopped, np.zeros_like(challenged))
        cost = float(policy.loss(is_fraud, amounts, stopped, challenged).sum())
        return cls(
            cost=cost,
            lost_to_fraud=float(errors[is_fraud].sum()),
            lost_to_false_declines=float(errors[~is_fraud].sum()),
            saved=float(policy.costs.of_missed_fraud(amounts[is_fraud]).sum() - cost),
            missed_fraud=Portion.of(is_fraud * (1 - stopped), is_fraud, amounts),
            false_declines=Portion.of(~is_fraud * stopped, ~is_fraud, amounts),
        )


@dataclass(frozen=True)
class Challenges:
    """What step-up did. Fraudsters who pass are among the missed fraud, and customers who give up among the
    false declines."""

    assumed: StepUp
    count: int
    share: float | None
    fees: float
    frauds_stopped: int
    frauds_passed: int
    customers_lost: int

    @classmethod
    def of(cls, step_up: StepUp, is_fraud: Bools, stopped: Bools | Floats, challenged: Bools) -> Self:
        count, caught = int(challenged.sum()), round(float(stopped[challenged & is_fraud].sum()))
        return cls(
            assumed=step_up,
            count=count,
            share=ratio(count, len(challenged)),
            fees=count * step_up.fee,
            frauds_stopped=caught,
            frauds_passed=int((challenged & is_fraud).sum()) - caught,
            customers_lost=round(float(stopped[challenged & ~is_fraud].sum())),
        )


@dataclass(frozen=True)
class Costing:
    """A policy's losses, without and with the verdicts on its reviews."""

    policy: Policy
    by_action: Losses
    if_held: Losses
    challenges: Challenges | None

    @classmethod
    def count(
        cls,
        policy: Policy,
        is_fraud: Bools,
        amounts: Floats,
        *,
        at_once: Bools | Floats,
        if_held: Bools | Floats,
        challenged: Bools,
    ) -> Self:
        """`at_once` and `if_held` say which payments are stopped in either case, or with what chance."""
        by_action, held = (
            Losses.count(policy, is_fraud, amounts, one, challenged) for one in (at_once, if_held)
        )
        challenges = Challenges.of(policy.step_up, is_fraud, at_once, challenged) if policy.step_up else None
        return cls(policy, by_action, held, challenges)

    def summary(self) -> dict[str, Any]:
        return {
            "policy": self.policy.name,
            "policy_description": describe(self.policy),
            **asdict(self.by_action),
            "if_held": asdict(self.if_held),
        } | ({"challenges": asdict(self.challenges)} if self.challenges else {})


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
    if policy.step_up:
        words.append("and step-up")
    return " ".join(words)


def assumptions(step_up: StepUp) -> str:
    """
    >>> print(assumptions(StepUp(0.05, 0.15, 0.3)))
    A challenge is assumed to cost 0.05, to lose 15% of customers and to let 30% of fraudsters pass.
    """
    return (
        f"A challenge is assumed to cost {step_up.fee:g}, to lose {step_up.abandonment * 100:g}% of "
        f"customers and to let {step_up.fraud_passing * 100:g}% of fraudsters pass."
    )
