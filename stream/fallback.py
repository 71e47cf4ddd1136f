"""Deciding without the model, when there is no time for it: by rules and lists, and else by the amount."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..models.bundle import Bundle
from ..models.cascade.cascade import Sample
from ..models.ensemble.uncertainty import Prediction
from ..models.policy.actions import APPROVE, DECLINE, NO_RULE, REVIEW
from ..models.policy.reasons import Reason
from ..models.reason_codes import ReasonCode
from .batches import Decisions, Transactions
from .rules.ruleset import RuleSet, Ruling

MODEL = "model"
"""What such a decision names in `degraded`."""
USUAL_AMOUNTS = 0.95


@dataclass(frozen=True)
class Fallback:
    """The stand-in limit: amounts up to it are approved, and larger ones declined."""

    limit: float | None = None
    """If None, the amount that 95% of the model's payments stay within."""

    def limit_for(self, bundle: Bundle) -> float:
        usual = bundle.usual.amounts
        return float(f"{np.quantile(usual, USUAL_AMOUNTS):.2g}") if self.limit is None else self.limit


def is_fallback(degraded: Collection[str] | None) -> bool:
    """Whether a decision was made without the model, and so has no score of its own."""
    return degraded is not None and MODEL in degraded


def fall_back(
    batch: Transactions, ruling: Ruling, rules: RuleSet, bundle: Bundle, limit: float, lacking: list[str]
) -> Decisions:
    """The scores are those of knowing nothing: the share of fraud among the model's training rows."""
    rows, referred = len(batch), ruling.actions == REVIEW
    own = np.where(batch.amounts > limit, DECLINE, APPROVE)
    actions = np.where((ruling.actions == NO_RULE) | referred, own, ruling.actions)
    codes = np.full(rows, None)
    for row in ((actions != APPROVE) | referred).nonzero()[0].tolist():
        name = ruling.names[row]
        codes[row] = [(rules.code_of(name) if name else ReasonCode.SYSTEM_FAULT).value]
    return Decisions(
        transactions=batch,
        prediction=Prediction.of(np.full(rows, bundle.origin.frauds / bundle.origin.rows), np.zeros(rows)),
        reviewed=referred,
        review_chances=referred.astype(float),
        actions=actions,
        reasons=np.where(ruling.actions == NO_RULE, Reason.DEGRADED.value, Reason.RULE.value).astype(object),
        reason_codes=codes,
        rules=ruling.names,
        rule_hits=ruling.hits,
        policy_actions=own,
        policy_reasons=np.full(rows, Reason.DEGRADED.value, object),
        degraded=np.fromiter([[MODEL, *lacking]] * rows, object, rows),
        resemblances={},
        passes=np.zeros(rows, np.int64),
        sample=Sample(),
        model_version=bundle.version,
        policy_versions=np.full(rows, f"fallback<={limit:g}", object),
        decided_by="fallback",
    )
