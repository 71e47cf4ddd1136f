"""Explaining a decision on demand, by running the model that made it on the payment's row of the ledger."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from ....arrays import Floats
from ....errors import InputError
from ....infra.settings import Settings
from ....models.bundle import Contract
from ....models.data.profiles import Statistic
from ....models.explanation import Explainer, Push, guess, votes
from ....stream.batches import Transactions
from ....stream.codecs.scored import read_inputs, scored_inputs
from ....stream.fallback import is_fallback
from ....stream.feed.imputation import transactions_without
from ....stream.profiles.derivation import feed, model_inputs
from ....stream.redaction.tokens import Tokens
from ...ledger.ledger import Ledger
from ...retraining.registry import Registry
from ..groups import Grouping
from .payments import Archive, Payment
from .precedents import Confirmed, Survey

TOLERANCE = 0.01
"""Between a score and its recomputation in float32: a scorer may compute in bf16."""


@dataclass(frozen=True)
class Findings:
    """The explanation of one score: the ensemble's votes, feature attributions, and faults of the input."""

    score: float
    """Recomputed by what gave it: the student, or as many passes as ran."""
    votes: Floats  # (members, passes): those that ran; all, where the student answered
    pushes: list[Push]
    missing: list[str]
    """What training always had."""
    outlying: list[str]
    currency: str | None
    """The model's."""
    statistics: dict[str, Statistic]
    """What the profiles' features are, by name."""
    entities: dict[str, str | None]
    """The payment's values in the columns that name an entity, but for its card and merchant."""


class CaseExplainer:
    """The console's access to the ledger and the models: explanations, similar payments and the survey."""

    def __init__(self, settings: Settings) -> None:
        self._ledger, self.registry = Ledger(settings.ledger), Registry(settings.registry)
        self.archive, self.tokens = Archive(self._ledger), Tokens(settings)
        self.survey: Survey | None = None
        self.grouping = Grouping()
        self._bundle, self._explainer = lru_cache(4)(self.registry.load), lru_cache(4)(self._new_explainer)
        self._contract = lru_cache(64)(lambda version: self._bundle(version).contract)

    def contract(self, version: str | None = None) -> Contract | None:
        """That of this model, or else of the champion."""
        for name in (version, None):
            with suppress(InputError):
                if (name := name or self.registry.read().champion) and name.isalnum():
                    return self._contract(name)
        return None

    def currency(self, version: str | None = None) -> str | None:
        """The one that a model takes a payment to be in, if that names none."""
        return contract.currency if (contract := self.contract(version)) else None

    def examine(self, payment: Payment) -> Findings | None:
        """Explain a payment's score. None for backfill, a fallback, or a model that cannot be loaded."""
        if not (version := payment.model_version) or not version.isalnum() or is_fallback(payment.degraded):
            return None
        try:
            bundle = self._bundle(version)
        except InputError:
            return None
        batch, derived = read_inputs(self.archive.inputs(payment, bundle.contract), bundle.contract)
        read = transactions_without(dict.fromkeys(payment.degraded or (), np.ones(1, bool)), batch, bundle)
        inputs, received = model_inputs(read, derived, bundle.contract), feed(batch, bundle.contract)
        missing = received.missing()[0] & bundle.completeness.always_present
        excesses = bundle.novelty.excesses(received.numeric)[0]
        cast = votes(bundle.model, inputs, payment.passes or 0)
        distilled = bundle.distilled if payment.passes == 0 else None
        pushes = self._explainer(version).pushes(inputs)
        return Findings(
            guess(bundle.model, distilled.student, inputs) if distilled else float(cast.mean()),
            cast,
            [push for push in pushes if push.feature not in bundle.contract.roles.keys],
            [received.schema.names[place] for place in np.flatnonzero(missing)],
            [received.schema.numeric[place] for place in (-excesses).argsort() if excesses[place] > 0],
            bundle.contract.currency,
            {one.name: one for one in bundle.contract.profiled},
            _entities(batch, bundle.contract),
        )

    def precedents(self, payment: Payment) -> list[tuple[Confirmed, float]]:
        """The most similar labelled payments, each with its cosine similarity."""
        if not self.survey or not (known := self.survey.precedents):
            return []
        contract = known.champion.contract
        return known.like(
            payment.transaction_id, scored_inputs(self.archive.inputs(payment, contract), contract)
        )

    def renew_survey(self) -> None:
        version, snapshot = self.registry.read().champion, self._ledger.snapshot()
        if not snapshot.rows or (self.survey and self.survey.is_of(snapshot, version)):
            return
        self.survey = Survey.of(self._ledger, self._bundle(version) if version else None)

    def _new_explainer(self, version: str) -> Explainer:
        return Explainer(self._bundle(version))


def _entities(payment: Transactions, contract: Contract) -> dict[str, str | None]:
    own = payment.features
    codes = (None if np.isnan(code) else f"{code:.9g}" for code in own.numeric[0].tolist())
    values = dict(zip(own.schema.names, (*codes, *own.categorical[0]), strict=True))
    columns = [*contract.roles.keys, *(column for one in contract.profiled for column in one.entity)]
    return {column: values[column] for column in columns if column in values}
