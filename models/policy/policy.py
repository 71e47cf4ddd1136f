"""The decision policy: from a prediction to approve, decline, challenge or review.

A policy is apart from the model, and has no state. `routing` holds its budget as the traffic passes.
"""

from dataclasses import astuple, dataclass
from hashlib import blake2b
from typing import Literal, NamedTuple

import numpy as np

from ...arrays import Bools, Floats, Texts
from ...errors import InputError
from ..ensemble.uncertainty import Prediction

PolicyName = Literal["entropy", "mutual-information", "expected-loss"]

USUAL_THRESHOLDS: dict[PolicyName, float] = {"entropy": 0.4, "mutual-information": 0.02, "expected-loss": 10}
DEFAULT_BUDGET = 0.01


@dataclass(frozen=True)
class Costs:
    """What an error costs: a share of the payment's amount, and a fee."""

    fraud_share: float = 1
    fraud_fee: float = 15
    decline_share: float = 0.1
    decline_fee: float = 5

    def __post_init__(self) -> None:
        if not all(0 <= cost < np.inf for cost in astuple(self)):
            raise InputError(f"Costs are numbers from 0 up; one of {astuple(self)} is not.")

    def of_missed_fraud(self, amounts: Floats) -> Floats:
        return self.fraud_share * _spending(amounts) + self.fraud_fee

    def of_false_decline(self, amounts: Floats) -> Floats:
        return self.decline_share * _spending(amounts) + self.decline_fee

    def expected(self, fraud: Floats, amounts: Floats) -> tuple[Floats, Floats]:
        """The losses of approving and of declining, at these probabilities of fraud."""
        return fraud * self.of_missed_fraud(amounts), (1 - fraud) * self.of_false_decline(amounts)


@dataclass(frozen=True)
class StepUp:
    """What a challenge, such as 3-D Secure or a one-time code, costs and lets through."""

    fee: float = 0.2
    abandonment: float = 0.1
    """The share of customers who give up, each of which costs a false decline."""
    fraud_passing: float = 0.2
    """The share of fraudsters who pass."""

    def __post_init__(self) -> None:
        if not (0 <= self.fee < np.inf and 0 <= self.abandonment <= 1 and 0 <= self.fraud_passing <= 1):
            raise InputError(f"--challenge-fee is from 0 up, beside two shares; {astuple(self)} is not that.")

    def failing(self, is_fraud: Bools) -> Floats:
        """The chance that each payment fails its challenge."""
        return np.where(is_fraud, 1 - self.fraud_passing, self.abandonment)

    def expected(self, of_approving: Floats, of_declining: Floats) -> Floats:
        """The loss of a challenge, from those of the other two actions."""
        loss: Floats = self.fee + self.fraud_passing * of_approving + self.abandonment * of_declining
        return loss


@dataclass(frozen=True)
class Audit:
    """Random audits: the chances that an automatic decision is reviewed anyway.

    Nothing else tests a decline.
    """

    approvals: float = 0
    declines: float = 0
    key: str | None = None
    """Keeps the draw from being foreseen. The model's version serves unless one is given."""

    def __post_init__(self) -> None:
        if not (0 <= self.approvals <= 1 and 0 <= self.declines <= 1):
            raise InputError(f"Audit shares go from 0 to 1; {self.approvals} and {self.declines} do not.")

    def chances(self, declined: Bools) -> Floats:
        return np.where(declined, float(self.declines), float(self.approvals))

    def draws(self, ids: Texts, model_version: str) -> Floats:
        """A decision is audited if its draw is below its chance.

        Each is a keyed hash of the id, and so the same wherever and whenever it is made.
        """
        if not self.approvals and not self.declines:
            return np.ones(len(ids))
        key = blake2b((self.key or model_version).encode()).digest()
        hashes = b"".join(blake2b(name.encode(), digest_size=8, key=key).digest() for name in ids.tolist())
        draws: Floats = np.frombuffer(hashes, "<u8") / 2.0**64
        return draws


USUAL_AUDIT = Audit(approvals=0.001, declines=0.05)


class Weighing(NamedTuple):
    """What a policy makes of each prediction, before any budget or rule."""

    doubt: Floats
    declines: Bools
    """What to do at once, whether or not a review follows: the likelier class, or the cheaper action."""
    challenges: Bools
    of_approving: Floats
    """The expected loss."""
    saving: Floats
    """What a decline is expected to save."""


@dataclass(frozen=True)
class Policy:
    """A decision policy: review what is doubted more than `threshold`, and else take the better action."""

    threshold: float = USUAL_THRESHOLDS["entropy"]
    """In bits, or for `expected-loss` in money."""
    name: PolicyName = "entropy"
    costs: Costs = Costs()
    audit: Audit = Audit()
    budget: float | None = None
    """A share of traffic to review. The threshold then moves to hold it, and never falls below this one."""
    extra_reviews: float = 0
    """Under a budget, a further share for payments that resemble a verified fraud."""
    max_declines: float | None = None
    """A share of traffic. Beyond it, only the declines that save the most are made."""
    step_up: StepUp | None = None
    """With it, a payment is challenged where that is the cheapest action. It is then not reviewed."""

    def __post_init__(self) -> None:
        if self.step_up and self.name != "expected-loss":
            raise InputError(f"Challenges are chosen by cost, so --challenge cannot go with {self.name}.")
        if self.name != "expected-loss" and not 0 <= self.threshold <= 1:
            raise InputError(f"The threshold is in bits, from 0 to 1; {self.threshold} is not.")
        if not 0 <= self.threshold < np.inf:
            raise InputError(f"The threshold is an amount of money, from 0 up; {self.threshold} is not.")
        if self.budget is not None and not 0 <= self.budget <= 1:
            raise InputError(f"The review budget is a share, such as 0.01 or 1%; {self.budget} is not.")
        if self.max_declines is not None and not 0 <= self.max_declines <= 1:
            raise InputError(
                f"The cap on declines is a share, such as 0.005 or 0.5%; {self.max_declines} is not."
            )

    @property
    def version(self) -> str:
        """Says all that is needed to recompute a route.

        >>> Policy().version, Policy(12.5, "expected-loss", audit=Audit(0.001, 0.05)).version
        ('entropy>0.4', 'expected-loss>12.5 costs=1,15,0.1,5 audit=0.001,0.05')
        """
        parts = [f"{self.name}>{self.threshold:.12g}"]
        if self.name == "expected-loss":
            parts.append("costs=" + ",".join(f"{cost:g}" for cost in astuple(self.costs)))
        if self.step_up:
            parts.append("challenge=" + ",".join(f"{term:g}" for term in astuple(self.step_up)))
        if self.audit.approvals or self.audit.declines:
            parts.append(f"audit={self.audit.approvals:g},{self.audit.declines:g}")
        return " ".join(parts)

    def weigh(self, prediction: Prediction, amounts: Floats) -> Weighing:
        of_approving, of_declining = self.costs.expected(prediction.probability, amounts)
        saving, challenges = of_approving - of_declining, np.zeros(np.shape(amounts), bool)
        if self.name != "expected-loss":
            doubt = prediction.entropy if self.name == "entropy" else prediction.mutual_information
            return Weighing(doubt, prediction.probability > 0.5, challenges, of_approving, saving)
        doubt, declines = np.minimum(of_approving, of_declining), of_approving > of_declining
        if self.step_up:
            challenges = (self.step_up.expected(of_approving, of_declining) < doubt) & (amounts >= 0)
            doubt, declines = np.where(challenges, 0, doubt), declines & ~challenges
        return Weighing(doubt, declines, challenges, of_approving, saving)

    def doubt(self, prediction: Prediction, amounts: Floats) -> Floats:
        return self.weigh(prediction, amounts).doubt

    def reviews(self, prediction: Prediction, amounts: Floats) -> Bools:
        return self.doubt(prediction, amounts) > self.threshold

    def declines(self, prediction: Prediction, amounts: Floats) -> Bools:
        return self.weigh(prediction, amounts).declines

    def challenges(self, prediction: Prediction, amounts: Floats) -> Bools:
        return self.weigh(prediction, amounts).challenges

    def stops(self, is_fraud: Bools, declined: Bools, challenged: Bools) -> Floats:
        """The chance that a payment of known truth does not go through."""
        step_up = self.step_up or StepUp()
        return np.where(challenged, step_up.failing(is_fraud), declined)

    def loss(self, is_fraud: Bools, amounts: Floats, stopped: Bools | Floats, challenged: Bools) -> Floats:
        """What each payment of known truth costs, if it is `stopped` or has that chance to be."""
        of_approving, of_declining = self.costs.expected(is_fraud.astype(float), amounts)
        fees = challenged * (self.step_up.fee if self.step_up else 0)
        loss: Floats = (1 - stopped) * of_approving + stopped * of_declining + fees
        return loss

    def saving(self, prediction: Prediction, amounts: Floats) -> Floats:
        return self.weigh(prediction, amounts).saving

    def approves(self, prediction: Prediction, amounts: Floats) -> Bools:
        """Which rows are approved outright, with no review."""
        weighed = self.weigh(prediction, amounts)
        return ~((weighed.doubt > self.threshold) | weighed.declines | weighed.challenges)

    def differs(self, one: Prediction, other: Prediction, amounts: Floats) -> Bools:
        """Where two predictions differ in route or action. If they do not, neither does any between them."""
        first, second = self.weigh(one, amounts), self.weigh(other, amounts)
        other_route = (first.doubt > self.threshold) ^ (second.doubt > self.threshold)
        return other_route | (first.declines ^ second.declines) | (first.challenges ^ second.challenges)


DEFAULT_POLICY = Policy(0, "expected-loss", budget=DEFAULT_BUDGET)
"""By money, with reviews for one payment in a hundred. `Policy()` is the paper's."""


def usual_policy(name: PolicyName) -> Policy:
    """The policy of this name, where nothing else is said of it."""
    return DEFAULT_POLICY if name == DEFAULT_POLICY.name else Policy(USUAL_THRESHOLDS[name], name)


def _spending(amounts: Floats) -> Floats:
    """A refund puts no amount at stake."""
    return np.maximum(amounts, 0)
