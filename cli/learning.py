"""The options that say how to learn from labels, and what to keep."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from cyclopts import Parameter

from ..errors import InputError
from .options import Count, Positive, Seed
from .policy import share

if TYPE_CHECKING:
    from ..feedback.loop import Plan
    from ..models.policy.policy import Policy


@Parameter(name="*", group="Learning")
@dataclass(frozen=True, kw_only=True)
class LearningOptions:
    """
    Parameters
    ----------
    retrain_every
        The schedule, in event time: such as 14d, or never.
    retrain_after_labels
        Retrain sooner when this many new labels have come.
    retrain_on_drift
        Retrain sooner when the scores' population stability index reaches this. 0.25 is a large shift.
    extra_reviews
        The share of traffic that may go to review for resembling a verified fraud, on top of the policy's.
        Unless given: 0.8%.
    block_cards
        How long a card is declined after a fraud label, in event time: such as 30d, or never.
    retention
        How long the ledger keeps rows and labels, in event time.
    seed
        Of everything random.
    """

    retrain_every: str = "14d"
    retrain_after_labels: Count | None = None
    retrain_on_drift: Positive | None = None
    extra_reviews: str | None = None
    block_cards: str = "30d"
    retention: str = "400d"
    seed: Seed = 0

    def plan(self, policy: "Policy", *, automatic_promotion: bool = True) -> "Plan":
        from ..feedback.loop import Plan
        from ..feedback.retraining.triggers import Triggers
        from ..models.fewshot.support import EXTRA_REVIEWS
        from ..offline.reading import parse_duration

        every = None if self.retrain_every == "never" else parse_duration(self.retrain_every)
        retention = parse_duration(self.retention)
        block = None if self.block_cards == "never" else parse_duration(self.block_cards)
        if 0 in (every, retention):
            raise InputError("--retrain-every and --retention cannot be 0. For no schedule, say never.")
        if block == 0:
            raise InputError("--block-cards cannot be 0. To block no card, say never.")
        return Plan(
            policy=policy,
            triggers=Triggers(every=every, labels=self.retrain_after_labels, drift=self.retrain_on_drift),
            automatic_promotion=automatic_promotion,
            extra_reviews=share(self.extra_reviews or EXTRA_REVIEWS, "--extra-reviews"),
            block_cards=block,
            retention=retention,
            seed=self.seed,
        )


USUAL_LEARNING = LearningOptions()
