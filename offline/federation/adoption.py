"""What a simulated bank does with the federation's result: it blends, and puts the blend through its gate."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from ...feedback.retraining.comparison import Comparison
from ...feedback.retraining.contest import FEWEST_FRAUDS, Contest
from ...models.bundle import Contract
from ...models.ensemble.model import Model
from ...models.federated.blending import blended, choose_blend
from ...models.hardware import Hardware
from ...models.policy.policy import DEFAULT_POLICY
from ...models.training.fit import calibrated, fit
from ...models.training.recipes import Recipe
from ...stream.profiles.derivation import narrowed
from .holdings import Holdings


@dataclass(frozen=True)
class Stages:
    """A model before it has learned from the validation rows, and after."""

    early: Model
    final: Model

    @classmethod
    def alone(cls, bank: Holdings, contract: Contract, recipe: Recipe, seed: int, hardware: Hardware) -> Self:
        inputs, start = narrowed(bank.past.features, contract), bank.start_of_validation
        # Without a fraud after the banks' common boundary, it chooses its epochs on rows of its own.
        boundary = start if bank.validation.is_fraud.any() else None
        final, validation = fit(
            inputs, bank.past.is_fraud, recipe, seed=seed, validate_from=boundary, hardware=hardware
        )
        assert validation, "both recipes of a simulation validate"
        return cls(replace(validation.model, calibration=validation.calibration), final)


@dataclass(frozen=True)
class Adoption:
    """A bank's blend, and its gate's ruling."""

    blend: Model | None
    """None if it chose its own ensemble alone, or has too few labels to choose by."""
    own_members: int
    is_promoted: bool
    finding: str


def adopt(bank: Holdings, contract: Contract, own: Stages, shared: Stages, hardware: Hardware) -> Adoption:
    """As a live bank would, with the validation rows as those that its gate holds out."""
    rows, batch = bank.validation, bank.validated
    if min(frauds := int(rows.is_fraud.sum()), genuine := len(batch) - frauds) < FEWEST_FRAUDS:
        lack = f"only {frauds:,} frauds and {genuine:,} genuine payments to judge by"
        return Adoption(None, own.final.members, False, lack)
    if (count := choose_blend(own.early, shared.early, rows, hardware)) is None:
        return Adoption(None, own.final.members, False, "its own ensemble does better than any blend")

    facts = {"entry": np.arange(len(batch)), "is_fraud": rows.is_fraud, "amount": batch.amounts}
    weighed = pd.DataFrame(facts).assign(share=1.0, source="history")
    comparison = Comparison.of(weighed, batch.cards, DEFAULT_POLICY)
    begun, final = blended(own.early, shared.early, count), blended(own.final, shared.final, count)
    contest = Contest(own.early, narrowed(rows.features, contract), rows, comparison, hardware)
    finding, _, winner = contest.outcome(begun, lambda _: final)
    blend = winner or replace(final, calibration=calibrated(begun, rows, hardware).calibration)
    return Adoption(blend, count, winner is not None, finding)
