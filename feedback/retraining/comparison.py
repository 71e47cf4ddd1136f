"""Champion/challenger comparison: average precision with a paired bootstrap, and the cost of each model."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from ...arrays import Bools, Floats, Ints, Texts
from ...models.ensemble.uncertainty import Prediction
from ...models.metrics.bootstrap import bootstrap
from ...models.metrics.counting import Measures
from ...models.metrics.detection import Ranking
from ...models.policy.policy import Policy
from ..labels.reject_inference import IMPUTED
from .registry import Scores

RESAMPLES = 500


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """The weighted, labelled rows on which a champion and a challenger are scored."""

    is_fraud: Bools
    weights: Floats
    amounts: Floats
    groups: Ints
    """Rows that are resampled together: a card's, or without a card the two of an imputed label."""
    labelled_frauds: int
    policy: Policy

    @classmethod
    def of(cls, weighed: pd.DataFrame, cards: Texts, policy: Policy) -> Self:
        card, payment = pd.factorize(cards)[0], pd.factorize(weighed.entry)[0]
        return cls(
            is_fraud=weighed.is_fraud.to_numpy(),
            weights=weighed.share.to_numpy(),
            amounts=weighed.amount.to_numpy(),
            groups=np.where(card < 0, len(card) + payment, card),
            labelled_frauds=int((weighed.is_fraud & (weighed.source != IMPUTED)).sum()),
            policy=policy,
        )

    def scores(
        self, champion: Prediction, challenger: Prediction, ranked: Prediction | None = None
    ) -> Scores:
        """Score both models. The bootstrap is paired: both get the same resamples, so sampling noise cancels.

        `ranked` are the challenger's scores for the ranking, if they differ from those that it acts on.
        """
        old, new = (Ranking(self.is_fraud, _finite(p.probability)) for p in (champion, ranked or challenger))

        def precision(ranking: Ranking, drawn: Floats | float = 1) -> float:
            return ranking.curve(self.weights * drawn).average_precision() or 0

        def gain(drawn: Floats) -> Measures:
            return {"gain": precision(new, drawn) - precision(old, drawn)}

        interval = bootstrap(gain, self.groups, resamples=RESAMPLES)["gain"]
        weighed = self.policy.weigh(challenger, self.amounts)
        return Scores(
            champion=precision(old),
            challenger=precision(new),
            frauds=self.labelled_frauds,
            least_gain=interval.low if interval else 0,
            champion_cost=self._cost(champion),
            challenger_cost=self._cost(challenger),
            declines=float(np.average(weighed.declines, weights=self.weights)),
            challenges=float(np.average(weighed.challenges, weights=self.weights)),
        )

    def _cost(self, prediction: Prediction) -> float:
        """The weighted cost of the actions. Reviews are ignored, as a card payment cannot wait for one."""
        policy, amounts = self.policy, self.amounts
        challenged = policy.challenges(prediction, amounts)
        stopped = policy.stops(self.is_fraud, policy.declines(prediction, amounts), challenged)
        return float(self.weights @ policy.loss(self.is_fraud, amounts, stopped, challenged))


def shortfall_of(scores: Scores) -> str | None:
    """Why the challenger has not won, if it has not."""
    if scores.challenger <= scores.champion:
        return "it ranks no better"
    if scores.least_gain <= 0:
        return "the gain could be chance"
    return "it costs more" if scores.challenger_cost > scores.champion_cost else None


def describe(scores: Scores) -> str:
    return (
        f"average precision {scores.challenger:.3f} against the champion's {scores.champion:.3f} "
        f"(a difference of at least {scores.least_gain:+.3f}) and cost {scores.challenger_cost:,.0f} "
        f"against {scores.champion_cost:,.0f}, on {scores.frauds:,} frauds"
    )


def _finite(scores: Floats) -> Floats:
    """A model that cannot score every row ranks nothing."""
    return scores if np.isfinite(scores).all() else np.zeros(len(scores))
