"""Automatic rollback of a new champion whose live declines or challenges surge in its first week."""

import logging
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ...clock import DAY
from ...errors import InputError
from ...models.bundle import Bundle
from ...models.policy.actions import Stop
from ...models.policy.policy import Policy
from ...stream.batches import TIME
from ...stream.codecs.scored import input_columns
from ...stream.fallback import is_fallback
from ..labels.challenges import AUTHENTICATION
from ..ledger.ledger import Ledger
from .registry import Registry
from .trial import STOPS, Routes, surge_of, unrecorded, usual_share

LENGTH = 7 * DAY
WINDOW = 5000
"""The latest decisions that are compared."""
MARGIN = 5
"""Leaves room for an attack, where the model before cannot be run on the same rows."""
FEWEST_VERDICTS = 5
"""On the additional declines or challenges, before labels can speak for them."""
STANDARD_ERRORS = 2
"""Customers fail challenges too, so a saving that is told from their results must exceed so many."""

_PAYMENT = pa.schema({"transaction_id": pa.string(), "timestamp": TIME, "amount": pa.float64()})
_log = logging.getLogger(__name__)


class AutoRollback:
    """Watches a new champion's declines and challenges, against the previous model's on the same rows.

    An attack or a broken feed makes both models stop more, and so does not count as a surge. Nor does a
    rule, for the actions are the policy's own, or an overload, for what the model did not see is left out.
    """

    def __init__(self, version: str, ledger: Ledger, registry: Registry) -> None:
        self.version, self._ledger, self._registry = version, ledger, registry
        self._ends: int | None = None
        self._next_look = 0

    def surge(self, now: int) -> str | None:
        """The reason to roll the champion back, in words; None if there is none."""
        entries = self._ledger.scored.mark.entries
        is_over = self._ends is not None and now > self._ends
        if entries < self._next_look or is_over or not (previous := self._previous):
            return None
        latest = self._ledger.latest_decisions(WINDOW)
        own = latest[(latest.model_version == self.version) & ~latest.degraded.map(is_fallback).astype(bool)]
        self._next_look = entries + 1 + len(own) // 4
        if own.empty:
            return None
        if self._ends is None:
            self._ends = 0 if self._served_before(now - LENGTH) else now + LENGTH
        surges = (self._compare(action, own, previous, now) for action in STOPS)
        return next(filter(None, surges), None) if now <= self._ends else None

    @cached_property
    def _previous(self) -> Bundle | None:
        """The model to return to; none if the champion has returned itself, or a person insists on it."""
        record = self._registry.read()
        *earlier, last = (event for event in record.events if event.kind in ("promoted", "rolled-back"))
        is_overruled = last.forced and any(event.version == self.version for event in earlier)
        if not earlier or last.kind == "rolled-back" or is_overruled:
            return None
        try:
            return self._registry.load(record.succession[-2])
        except InputError as error:
            _log.error("%s Until then, model %s cannot be rolled back.", error, self.version)
            return None

    def _served_before(self, time: int) -> bool:
        sample = self._ledger.facts(replace(self._ledger.snapshot(time), labels=0), time - LENGTH, WINDOW)
        return bool((sample.model_version == self.version).any())

    def _compare(self, action: Stop, own: pd.DataFrame, previous: Bundle, now: int) -> str | None:
        policy = self._registry.policy()
        if policy.max_declines is not None:  # a payment that a rule decided was never held to the cap
            own = own[own.rule.isna()]
        stopped = (own.action == action).to_numpy()
        justified = self._registry.read().justified(self.version, action)
        if not surge_of(action, stopped, np.zeros_like(stopped), justified):
            return None  # whatever the other model would do
        rows = self._ledger.rows(own.entry.to_numpy(), input_columns(previous.contract))
        if unrecorded(previous.contract, self._registry.load(self.version).contract, rows):
            # The ledger lacks its inputs now, so its share in training has to do.
            before = np.arange(len(own)) < MARGIN * usual_share(action, previous, policy) * len(own)
            suspects = own[stopped]
        else:
            routes = Routes.of(previous, rows, policy)
            # On a broken feed, neither model's word tells which is the better.
            sound = ~routes.strange
            own, stopped, before = own[sound], stopped[sound], routes.taking(action)[sound]
            suspects = own[stopped & ~before]
        if not (surge := surge_of(action, stopped, before, justified)):
            return None
        # The new model may see an attack that the old one is blind to.
        payments = self._ledger.rows(suspects.entry.to_numpy(), _PAYMENT)
        facts = self._ledger.view_of("facts", payments, self._ledger.snapshot(now))
        pays = _declining_pays if action == "decline" else _challenging_pays
        return None if pays(facts, policy) else surge


def _declining_pays(facts: pd.DataFrame, policy: Policy) -> bool:
    known = facts[facts.label.notna()]
    of_approving, of_declining = policy.costs.expected(known.label.to_numpy(), known.amount.to_numpy())
    return len(known) >= FEWEST_VERDICTS and bool(of_approving.sum() > of_declining.sum())


def _challenging_pays(facts: pd.DataFrame, policy: Policy) -> bool:
    """By how many fail. Chargebacks cannot tell, for they come only of the frauds that passed."""
    told, step_up = facts[facts.source == AUTHENTICATION], policy.step_up
    if not step_up or len(told) < FEWEST_VERDICTS:
        return False
    # The share that fails is fraud × (1 - passing) + (1 - fraud) × abandonment.
    if (span := 1 - step_up.fraud_passing - step_up.abandonment) <= 0:
        return False
    fraud = (told.failed.to_numpy() - step_up.abandonment) / span
    of_approving, of_declining = policy.costs.expected(fraud, told.amount.to_numpy())
    savings = of_approving - step_up.expected(of_approving, of_declining)
    return bool(savings.mean() > STANDARD_ERRORS * savings.std(ddof=1) / np.sqrt(len(told)))
