"""Keeping the support set up to date with the labels, and its threshold with the traffic."""

import logging

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from ..models.arrays import Ints
from ..models.bundle import Bundle
from ..models.fewshot.support import Cases, Support, gather_support, worth_keeping
from ..stream.clock import DAY
from ..stream.decider import RESEMBLES_FRAUD
from ..stream.derivation import model_inputs
from ..stream.scored import input_columns, read_inputs
from .ledger import Ledger, texts

OLDEST_CASE = 60 * DAY
TRAFFIC_ROWS = 10_000
FEWEST_TRAFFIC_ROWS = 100
"""Fewer cannot say what is ordinary."""
RENEWAL = 0.25
"""Without a new case, the threshold is fitted again when this share of its traffic is new."""
LONGEST_TYPE = 100

_log = logging.getLogger(__name__)


class Lookout:
    """For one champion. `share` is of all traffic: the reviews that resemblance may add."""

    def __init__(self, ledger: Ledger, champion: Bundle, share: float) -> None:
        self.version = champion.version
        self._ledger, self._contract, self._share = ledger, champion.contract, share
        self._learner = champion.learner if share else None
        if share and not champion.learner:
            _log.warning("Model %s has no few-shot learner, so nothing resembles fraud to it.", self.version)
        self._known: dict[int, tuple[Tensor, bool]] = {}
        """For each entry in use: its embedding, and whether the policy would have approved it."""
        self._support: Support | None = None
        self._read, self._fitted_to = (0, 0), 0

    def support(self, now: int) -> Support | None:
        ledger, snapshot = self._ledger, self._ledger.snapshot(now)
        if not self._learner or self._read == (snapshot.rows, snapshot.labels):
            return self._support
        self._read = snapshot.rows, snapshot.labels

        frauds = ledger.latest_frauds(now - OLDEST_CASE, now + DAY)
        types = texts(frauds.fraud_type.str[:LONGEST_TYPE])
        kept = worth_keeping(types)
        ids, entries = texts(frauds.transaction_id)[kept], frauds.entry.to_numpy()[kept]
        if not len(kept):
            self._support = None
        elif not self._is_current(ids.tolist(), types[kept].tolist(), snapshot.rows):
            latest = np.arange(max(snapshot.rows - TRAFFIC_ROWS, 0), snapshot.rows)
            self._remember(np.union1d(latest, entries))
            ordinary = [
                self._known[e] for e in np.setdiff1d(latest, frauds.entry).tolist() if e in self._known
            ]
            if len(ordinary) >= FEWEST_TRAFFIC_ROWS:
                cases = Cases(ids, types[kept], torch.stack([self._known[e][0] for e in entries.tolist()]))
                traffic, approved = zip(*ordinary, strict=True)
                self._support = gather_support(
                    self._learner, self.version, cases, torch.stack(traffic), np.array(approved), self._share
                )
                self._fitted_to = snapshot.rows
        return self._support

    def _is_current(self, ids: list[str], types: list[str | None], rows: int) -> bool:
        if not self._support or rows - self._fitted_to >= RENEWAL * min(self._fitted_to, TRAFFIC_ROWS):
            return False
        return (self._support.cases.ids.tolist(), self._support.cases.fraud_types.tolist()) == (ids, types)

    def _remember(self, entries: Ints) -> None:
        """These, as far as the ledger still has them, and no others."""
        assert self._learner
        contract = self._contract
        self._known = {e: self._known[e] for e in entries.tolist() if e in self._known}
        decided = pa.schema({"action": pa.string(), "reason": pa.string()})
        wanted = np.setdiff1d(entries, list(self._known)).astype(np.int64)
        table = self._ledger.rows(wanted, pa.unify_schemas([input_columns(contract), decided]))
        embeddings = self._learner.embed(model_inputs(*read_inputs(table, contract), contract))
        # Backfill has no decision, and counts as approved.
        approved = [
            action != "decline" and reason in (None, "certain", "audit", RESEMBLES_FRAUD)
            for action, reason in zip(table["action"].to_pylist(), table["reason"].to_pylist(), strict=True)
        ]
        copies = map(torch.clone, embeddings)  # a view would keep its whole batch in memory
        self._known |= zip(table["entry"].to_pylist(), zip(copies, approved, strict=True), strict=True)
