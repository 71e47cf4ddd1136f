"""Keeping the few-shot support set up to date with verified frauds, and its threshold with the traffic."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from ...arrays import Bools, Ints
from ...clock import DAY
from ...models.bundle import Bundle, Contract
from ...models.fewshot.learner import Learner
from ...models.fewshot.support import Cases, Support, gather_support, worth_keeping
from ...models.policy.reasons import Reason, Trait
from ...stream.codecs.scored import OF_THE_POLICY, of_a_sound_feed, scored_inputs, without_rules
from ..ledger.accusations import Accusations
from ..ledger.ledger import Ledger, texts
from ..ledger.rederivation import inputs_of

TRAFFIC_ROWS = 10_000
FEWEST_TRAFFIC_ROWS = 100
"""Fewer cannot say what is ordinary."""
RENEWAL = 0.25
"""Without a new case, the threshold is fitted again when this share of its traffic is new."""
LONGEST_TYPE = 100

_log = logging.getLogger(__name__)


OLDEST = 60 * DAY
MOST_ACCUSED = 20_000
"""The latest labels of fraud that are followed."""


@dataclass(frozen=True)
class Embedded:
    """Rows of the ledger with their few-shot embeddings."""

    entries: Ints
    embeddings: Tensor
    approved: Bools
    """By the policy. Backfill has no decision, and counts as approved."""

    @classmethod
    def read(cls, ledger: Ledger, entries: Ints, learner: Learner, contract: Contract) -> Self:
        table = without_rules(inputs_of(ledger, entries, contract, OF_THE_POLICY))
        undoubted = np.isin(table["reason"].fill_null(Reason.CERTAIN.value), Reason.having(Trait.CONFIDENT))
        undoubted |= (table["reason"].to_numpy() == Reason.DEGRADED.value) & of_a_sound_feed(table)
        return cls(
            table["entry"].to_numpy(),
            learner.embed(scored_inputs(table, contract)),
            undoubted & (table["action"].fill_null("approve").to_numpy() == "approve"),
        )

    def only(self, entries: Ints) -> Self:
        """Those of these that are here, in this order."""
        order = self.entries.argsort()
        places = order[self.entries.searchsorted(entries[np.isin(entries, self.entries)], sorter=order)]
        return type(self)(self.entries[places], self.embeddings[places], self.approved[places])

    def followed_by(self, more: Self) -> Self:
        return type(self)(
            np.append(self.entries, more.entries),
            torch.cat([self.embeddings, more.embeddings]),
            np.append(self.approved, more.approved),
        )


class SupportSetUpdater:
    """Builds one champion's few-shot support set from the latest verified frauds.

    `share` is the part of all traffic that may be sent to review for resembling one.
    """

    def __init__(
        self, ledger: Ledger, champion: Bundle, share: float, accusations: Accusations | None = None
    ) -> None:
        self.version = champion.version
        self._ledger, self._contract, self._share = ledger, champion.contract, share
        self._learner = champion.learner if share else None
        if share and not champion.learner:
            _log.warning("Model %s has no few-shot learner, so nothing resembles fraud to it.", self.version)
        self._accusations = accusations or Accusations(ledger, OLDEST, MOST_ACCUSED)
        self._embedded: Embedded | None = None
        self._support: Support | None = None
        self._fitted_to = 0

    def support(self, now: int) -> Support | None:
        if not self._learner:
            return None
        accused = self._accusations.follow(snapshot := self._ledger.snapshot(now))
        accused = accused[accused.time >= now - OLDEST][:MOST_ACCUSED]
        is_plausible = accused.time <= now + DAY  # a stray date would stay the latest
        frauds = accused[accused.is_fraud & (accused.reason != Reason.INCOMPLETE) & is_plausible]
        types = texts(frauds.fraud_type.str[:LONGEST_TYPE])
        kept = worth_keeping(types)
        ids, types, entries = texts(frauds.transaction_id)[kept], types[kept], frauds.entry.to_numpy()[kept]
        if not len(kept):
            self._support = None
        elif not self._is_current(ids.tolist(), types.tolist(), snapshot.rows):
            latest = self._ledger.latest_entries(TRAFFIC_ROWS)
            latest = latest[~np.isin(latest, frauds.entry)]
            embedded = self._embed(self._learner, np.append(latest, entries))
            traffic, there = embedded.only(latest), np.isin(entries, embedded.entries)
            self._support, self._fitted_to = None, snapshot.rows
            if there.any() and len(traffic.entries) >= FEWEST_TRAFFIC_ROWS:
                rows = embedded.only(entries)
                self._support = gather_support(
                    self._learner,
                    self.version,
                    Cases(ids[there], types[there], rows.embeddings),
                    rows.approved,
                    traffic.embeddings,
                    traffic.approved,
                    self._share,
                )
        return self._support

    def _is_current(self, ids: list[str], types: list[str | None], rows: int) -> bool:
        if not self._support or rows - self._fitted_to >= RENEWAL * min(self._fitted_to, TRAFFIC_ROWS):
            return False
        return (self._support.cases.ids.tolist(), self._support.cases.fraud_types.tolist()) == (ids, types)

    def _embed(self, learner: Learner, entries: Ints) -> Embedded:
        """Embed the entries that the ledger still has, reusing the embeddings of the last call."""
        known = self._embedded
        new = Embedded.read(
            self._ledger, np.setdiff1d(entries, known.entries if known else []), learner, self._contract
        )
        self._embedded = known.only(entries).followed_by(new) if known else new
        return self._embedded
