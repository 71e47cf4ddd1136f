"""Keeping the few-shot support set up to date with verified frauds, and its threshold with the traffic."""

import logging
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch
from torch import Tensor

from ...arrays import Bools, Ints
from ...clock import DAY, LATEST
from ...models.bundle import Bundle, Contract
from ...models.fewshot.learner import Learner
from ...models.fewshot.support import Cases, Support, gather_support, worth_keeping
from ...models.policy.reasons import Reason, Trait
from ...stream.codecs.scored import input_columns, scored_inputs
from ..ledger.ledger import NOTHING, Ledger, Snapshot, texts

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
        decided = pa.schema({"action": pa.string(), "reason": pa.string()})
        table = ledger.rows(entries, pa.unify_schemas([input_columns(contract), decided]))
        undoubted = np.isin(table["reason"].fill_null(Reason.CERTAIN.value), Reason.having(Trait.CONFIDENT))
        return cls(
            table["entry"].to_numpy(),
            learner.embed(scored_inputs(table, contract)),
            undoubted & (table["action"].to_numpy() != "decline"),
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

    def __init__(self, ledger: Ledger, champion: Bundle, share: float) -> None:
        self.version = champion.version
        self._ledger, self._contract, self._share = ledger, champion.contract, share
        self._learner = champion.learner if share else None
        if share and not champion.learner:
            _log.warning("Model %s has no few-shot learner, so nothing resembles fraud to it.", self.version)
        self._frauds = VerifiedFrauds(ledger)
        self._embedded: Embedded | None = None
        self._support: Support | None = None
        self._fitted_to = 0

    def support(self, now: int) -> Support | None:
        if not self._learner:
            return None
        frauds = self._frauds.latest(snapshot := self._ledger.snapshot(now))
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
                cases = Cases(ids[there], types[there], embedded.only(entries).embeddings)
                self._support = gather_support(
                    self._learner, self.version, cases, traffic.embeddings, traffic.approved, self._share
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


class VerifiedFrauds:
    """An incrementally updated list of recent frauds: only payments with a new label or row are queried."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._read = ledger, NOTHING
        self._accused: dict[str, None] = {}
        """In the order that they were accused in. A payment may reach the ledger after its label."""
        self._frauds = ledger.frauds_among([], LATEST)

    def latest(self, snapshot: Snapshot) -> pd.DataFrame:
        """The recent frauds, in the columns of `Ledger.frauds_among`, the latest first."""
        since, frauds = snapshot.at - OLDEST, self._frauds
        if news := self._news(since):
            changed = self._ledger.frauds_among(news, since)
            frauds = pd.concat([frauds[~frauds.transaction_id.isin(news)], changed])
        frauds = frauds[frauds.time >= since].sort_values(["time", "entry"], ascending=False)
        self._frauds, self._read = frauds[:MOST_ACCUSED], snapshot
        return self._frauds[self._frauds.time <= snapshot.at + DAY]  # a stray date would stay the latest

    def _news(self, since: int) -> list[str]:
        labels, rows = self._ledger.new_labels(self._read, since), self._ledger.new_rows(self._read, since)
        accused = labels.filter(pc.field("is_fraud"))["transaction_id"][-MOST_ACCUSED:].to_pylist()
        self._accused = dict.fromkeys([*self._accused, *accused][-MOST_ACCUSED:])
        heard_of = pa.concat_tables([labels.select(rows.column_names), rows])["transaction_id"]
        followed = pa.array([*self._accused, *self._frauds.transaction_id], pa.string())
        news: list[str] = heard_of.filter(pc.is_in(heard_of, followed)).unique().to_pylist()
        return news
