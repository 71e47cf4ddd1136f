"""Model evaluation: all the metrics of `dubio evaluate`, from a model's decisions and the true labels."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts
from ..clock import DAY
from ..errors import InputError
from ..models.ensemble.uncertainty import entropy
from ..models.metrics.bootstrap import Interval, bootstrap
from ..models.metrics.calibration import Bin, Reliability
from ..models.metrics.cards import card_codes, daily_card_precision
from ..models.metrics.counting import Measures, ratio
from ..models.metrics.detection import Ranking
from ..models.metrics.tradeoff import Routing, trade_off
from ..models.metrics.uncertainty import SWEEP
from ..models.policy.policy import Policy
from .assessment import Assessment
from .costing import Costing

PAPER_THRESHOLD = 0.4
# Where fraud is rare, much of it has little entropy. At one bit, nothing is reviewed.
TRADE_OFF_THRESHOLDS = (0.02, 0.05, *SWEEP, 1.0)


@dataclass(frozen=True, kw_only=True)
class Outcomes:
    """Labelled transactions with their decisions. Every array is (rows,)."""

    is_fraud: Bools
    amounts: Floats
    times: Ints
    cards: Texts
    # Of the model as it runs.
    probability: Floats
    entropy: Floats
    mutual_information: Floats
    reviewed: Bools  # the route is review
    declined: Bools  # the action is decline
    challenged: Bools
    reasons: Texts
    methods: Mapping[str, Floats]  # the fraud probability by each method to compare, in display order


@dataclass(frozen=True)
class ReasonCounts:
    """The counts of the decisions that gave one reason."""

    rows: int
    share: float
    frauds: int
    reviewed: int


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """The measures of a model as it runs, and of the methods that it is compared with."""

    rows: int
    frauds: int
    threshold: float
    top_cards: int
    costing: Costing
    measures: Measures
    intervals: Mapping[str, Interval | None]  # for each of `measures` but ECE
    model: Assessment
    methods: Mapping[str, Assessment]
    error_auc: Measures  # how well each kind of uncertainty ranks wrong predictions above right ones
    bands: list[Bin]
    reasons: Mapping[str, ReasonCounts]  # the commonest first
    routing: Routing  # as decided, whatever the policy
    trade_off: Mapping[float, Routing]  # by entropy alone

    def summary(self) -> dict[str, Any]:
        """All figures as strict JSON; docs/reference/evaluation.md lists the keys."""
        return {
            "rows": self.rows,
            "frauds": self.frauds,
            **self.costing.summary(),
            "threshold": self.threshold,
            "top_cards": self.top_cards,
            **self.measures,
            **self.model.summary(),
            "intervals": {name: span and list(span) for name, span in self.intervals.items()},
            "error_auc": dict(self.error_auc),
            "bands": [asdict(band) for band in self.bands],
            "reasons": {name: asdict(reason) for name, reason in self.reasons.items()},
            "methods": {name: method.summary() for name, method in self.methods.items()},
            "routing": asdict(self.routing),
            "trade_off": [{"threshold": t, **asdict(routing)} for t, routing in self.trade_off.items()],
        }


def evaluate(outcomes: Outcomes, policy: Policy, *, top_cards: int = 100, seed: int = 0) -> Evaluation:
    """Measure the outcomes that `policy` gave.

    A prediction is uncertain above the policy's threshold if that is an entropy, or else above the paper's.
    """
    threshold = policy.threshold if policy.name == "entropy" and policy.budget is None else PAPER_THRESHOLD
    if top_cards < 1:
        raise InputError(f"Card precision is asked for the top {top_cards} cards. Give at least 1.")
    is_fraud, amounts = outcomes.is_fraud, outcomes.amounts
    reviewed, challenged = outcomes.reviewed, outcomes.challenged
    stopped = policy.stops(is_fraud, outcomes.declined, challenged)
    model = Assessment(is_fraud, outcomes.probability, outcomes.entropy, threshold)
    cards = card_codes(outcomes.cards)
    daily = daily_card_precision(is_fraud, model.probability, outcomes.times // DAY, cards, top=top_cards)
    lost = policy.loss(is_fraud, amounts, stopped, challenged)

    def by_row(weights: Floats) -> Measures:
        review_rate = ratio(weights[reviewed].sum(), weights.sum())
        return model.resampled(weights) | {"cost": float((weights * lost).sum()), "review_rate": review_rate}

    def by_day(weights: Floats) -> Measures:
        return {"card_precision": ratio((weights * daily).sum(), weights.sum())}

    signals = {"entropy": model.entropy, "mutual_information": outcomes.mutual_information}
    thresholds = sorted({*TRADE_OFF_THRESHOLDS, threshold})
    return Evaluation(
        rows=len(is_fraud),
        frauds=int(is_fraud.sum()),
        threshold=threshold,
        top_cards=top_cards,
        costing=Costing.count(
            policy,
            is_fraud,
            amounts,
            at_once=stopped,
            if_held=np.where(reviewed, is_fraud, stopped),
            challenged=challenged,
        ),
        measures=model.measures() | by_row(np.ones(len(is_fraud))) | by_day(np.ones(len(daily))),
        intervals=bootstrap(by_row, cards, seed=seed) | bootstrap(by_day, np.arange(len(daily)), seed=seed),
        model=model,
        methods={name: Assessment(is_fraud, p, _bits(p), threshold) for name, p in outcomes.methods.items()},
        error_auc={name: Ranking(model.wrong, signal).curve().roc_auc() for name, signal in signals.items()},
        bands=Reliability.of_fraud(is_fraud, model.probability).bins(),
        reasons=_reasons(outcomes),
        routing=Routing.count(is_fraud, amounts, reviewed=reviewed, declined=stopped),
        trade_off=trade_off(is_fraud, amounts, model.probability, model.entropy, thresholds),
    )


def _bits(probability: Floats) -> Floats:
    return entropy(probability.astype(np.float64))


def _reasons(outcomes: Outcomes) -> dict[str, ReasonCounts]:
    def counts(rows: Bools) -> ReasonCounts:
        frauds, reviewed = outcomes.is_fraud[rows].sum(), outcomes.reviewed[rows].sum()
        return ReasonCounts(int(rows.sum()), float(rows.mean()), int(frauds), int(reviewed))

    commonest = Counter(outcomes.reasons.tolist()).most_common()
    return {name: counts(outcomes.reasons == name) for name, _ in commonest}
