"""The options that choose a policy."""

from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from ..errors import InputError, one_of

if TYPE_CHECKING:
    from ..infra.settings import Settings
    from ..models.policy.policy import Policy


@Parameter(name="*", group="Policy")
@dataclass(frozen=True, kw_only=True)
class PolicyOptions:
    """
    Parameters
    ----------
    policy
        What to doubt a payment by: expected-loss, entropy (the paper's) or mutual-information.
    threshold
        The doubt above which a payment goes to review; under a budget, the least such doubt. Without a
        budget, unless given: an expected loss of 10, 0.4 bits of entropy or 0.02 bits of mutual information.
    review_budget
        The share of traffic to review, audits included, or none. Unless given: 1% for expected-loss, and none
        for the other policies.
    max_declines
        The share of traffic that may be declined, such as 0.5%. Unless given, there is no cap.
    audit_approvals
        The share of automatic approvals that go to review all the same. Unless given: 0.1% in feedback
        and replay, and none elsewhere.
    audit_declines
        The same for automatic declines: 5% in feedback and replay.
    audit_key
        The secret behind the draw of audits. Give it in DUBIO_AUDIT_KEY, not as a flag.
    fraud_share
        What a missed fraud costs, as a share of its amount.
    fraud_fee
        What it costs on top of that.
    decline_share
        What a false decline costs, as a share of its amount.
    decline_fee
        What it costs on top of that.
    challenge
        Add a third action, step-up, for 3-D Secure or a one-time code. It is taken where it costs least.
    challenge_fee
        What each challenge costs.
    challenge_abandonment
        The share of challenged customers who give up. Each costs as much as a false decline.
    challenge_fraud_passing
        The share of challenged fraudsters who pass.
    """

    policy: str = "expected-loss"
    threshold: float | None = None
    review_budget: str | None = None
    max_declines: str | None = None
    audit_approvals: str | None = None
    audit_declines: str | None = None
    audit_key: str | None = None
    fraud_share: float = 1
    fraud_fee: float = 15
    decline_share: float = 0.1
    decline_fee: float = 5
    challenge: bool = False
    challenge_fee: float = 0.2
    challenge_abandonment: str = "10%"
    challenge_fraud_passing: str = "20%"

    def choose(self, *, audited: bool = False) -> "Policy":
        """`audited`: whether anything learns from the audits, and so whether there are any by default."""
        from ..models.policy.policy import (
            USUAL_AUDIT,
            USUAL_THRESHOLDS,
            Audit,
            Costs,
            Policy,
            StepUp,
            usual_policy,
        )

        name = one_of(USUAL_THRESHOLDS, self.policy, "--policy")
        budget = usual_policy(name).budget
        if self.review_budget is not None:
            budget = None if self.review_budget == "none" else share(self.review_budget, "--review-budget")
        usual = USUAL_AUDIT if audited else Audit()
        threshold = USUAL_THRESHOLDS[name] if budget is None else 0
        step_up = StepUp(
            self.challenge_fee,
            share(self.challenge_abandonment, "--challenge-abandonment"),
            share(self.challenge_fraud_passing, "--challenge-fraud-passing"),
        )
        return Policy(
            threshold=threshold if self.threshold is None else self.threshold,
            name=name,
            costs=Costs(self.fraud_share, self.fraud_fee, self.decline_share, self.decline_fee),
            audit=Audit(
                share(self.audit_approvals or usual.approvals, "--audit-approvals"),
                share(self.audit_declines or usual.declines, "--audit-declines"),
                self.audit_key,
            ),
            budget=budget,
            max_declines=None
            if self.max_declines in (None, "none")
            else share(self.max_declines, "--max-declines"),
            step_up=step_up if self.challenge else None,
        )

    def require_topic(self, servers: "Settings") -> None:
        """Step-up needs a topic, and with Avro a subject, that other deployments do without."""
        from ..infra.kafka.topics import Topic, require_topics
        from ..stream.codecs.avro_decisions import DecisionFormat

        if self.challenge:
            require_topics(servers, Topic.CHALLENGE)
            DecisionFormat(servers, [Topic.CHALLENGE])


USUAL_POLICY = PolicyOptions()


def share(given: str | float | None, flag: str) -> float:
    """
    >>> share("0.01", ""), share("2.5%", "")
    (0.01, 0.025)
    """
    text = str(given).strip()
    with suppress(ValueError):
        if 0 <= (value := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)) <= 1:
            return value
    raise InputError(f'{flag} is a share from 0 to 1, such as 0.01 or 1%; "{text}" is not.')
