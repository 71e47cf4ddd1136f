"""Automatic rollback of a new champion whose live declines surge in its first week."""

import logging
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from ...clock import DAY
from ...errors import InputError
from ...models.bundle import Bundle
from ...stream.batches import TIME
from ...stream.codecs.scored import input_columns
from ..ledger.ledger import Ledger
from .registry import Registry
from .trial import Routes, decline_surge, unrecorded, usual_declines

LENGTH = 7 * DAY
WINDOW = 5000
"""The latest decisions that are compared."""
MARGIN = 5
"""Leaves room for an attack, where the model before cannot be run on the same rows."""
FEWEST_VERDICTS = 5
"""On the additional declines, before labels can speak for them."""

_PAYMENT = pa.schema({"transaction_id": pa.string(), "timestamp": TIME, "amount": pa.float64()})
_log = logging.getLogger(__name__)


class AutoRollback:
    """Watches a new champion's declines, against those of the previous model on the same rows.

    An attack or a broken feed makes both models decline more, and so does not count as a surge. Nor does a
    rule, for the declines are the policy's own.
    """

    def __init__(self, version: str, ledger: Ledger, registry: Registry) -> None:
        self.version, self._ledger, self._registry = version, ledger, registry
        self._ends: int | None = None
        self._next_look = 0

    def surge(self, now: int) -> str | None:
        """The reason to roll the champion back, in words; None if there is none."""
        entries = self._ledger.scored.mark.entries
        if entries < self._next_look or (self._ends is not None and now > self._ends) or not self._previous:
            return None
        latest = self._ledger.latest_decisions(WINDOW)
        own = latest[latest.model_version == self.version]
        self._next_look = entries + 1 + len(own) // 4
        if own.empty:
            return None
        if self._ends is None:
            self._ends = 0 if self._served_before(now - LENGTH) else now + LENGTH
        return self._compare(own, self._previous, now) if now <= self._ends else None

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

    def _compare(self, own: pd.DataFrame, previous: Bundle, now: int) -> str | None:
        policy = self._registry.policy()
        if policy.max_declines is not None:  # a payment that a rule decided was never held to the cap
            own = own[own.rule.isna()]
        declined = (own.action == "decline").to_numpy()
        justified = self._registry.read().justified_declines(self.version)
        if not decline_surge(declined, np.zeros_like(declined), justified):
            return None  # whatever the other model would do
        rows = self._ledger.rows(own.entry.to_numpy(), input_columns(previous.contract))
        if unrecorded(previous.contract, self._registry.load(self.version).contract, rows):
            # The ledger lacks its inputs now, so its declines in training have to do.
            before = np.arange(len(own)) < MARGIN * usual_declines(previous, policy) * len(own)
            suspects = own[declined]
        else:
            routes = Routes.of(previous, rows, policy)
            # On a broken feed, neither model's word tells which is the better.
            sound = ~routes.strange
            own, declined, before = own[sound], declined[sound], routes.declined[sound]
            suspects = own[declined & ~before]
        surge = decline_surge(declined, before, justified)
        return surge if surge and not self._are_worth_declining(suspects, now) else None

    def _are_worth_declining(self, payments: pd.DataFrame, now: int) -> bool:
        """By their labels so far: the new model may see an attack that the old one is blind to."""
        rows = self._ledger.rows(payments.entry.to_numpy(), _PAYMENT)
        facts = self._ledger.view_of("facts", rows, self._ledger.snapshot(now))
        known = facts[facts.label.notna()]
        costs = self._registry.policy().costs
        of_approving, of_declining = costs.expected(known.label.to_numpy(), known.amount.to_numpy())
        return len(known) >= FEWEST_VERDICTS and bool(of_approving.sum() > of_declining.sum())
