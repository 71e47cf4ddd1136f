"""Following the payments that any label has called fraud, as labels and payments arrive in either order."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools
from ...clock import LATEST
from .derived.index import trimmed
from .derived.trailing import LABELS_BEHIND, ROWS_BEHIND
from .ledger import NOTHING, Ledger, Snapshot
from .storage.parts import Mark, whole
from .table import ALL, ENTRY

_ID = "transaction_id"
_NO_IDS = pa.array([], pa.string())
_WAITING = -1
"""As a saved `entry`: the payment has not come."""


class Accusations:
    """An incrementally updated list: only payments with a new label or row are queried.

    It holds the latest `most` of those that are at most `oldest` old. The ledger's writer keeps it `saved`
    there, so that a start has to query only what has come since.
    """

    def __init__(self, ledger: Ledger, oldest: int, most: int, *, saved: bool = False) -> None:
        self._ledger, self._oldest, self._most, self._is_saved = ledger, oldest, most, saved
        self._read, self._found = NOTHING, ledger.standing_of([], LATEST)
        self._waiting = _NO_IDS
        """The accused ids without a payment, the latest last."""

    def follow(self, snapshot: Snapshot) -> pd.DataFrame:
        """In the columns of `Ledger.standing_of`, the latest first. The same object until it changes."""
        since = snapshot.at - self._oldest
        if self._is_saved and self._read == NOTHING:
            self._load(since)
        found, news = self._found, self._news(snapshot, since)
        if len(news):
            changed = self._ledger.standing_of(news, since)
            found = pd.concat([found[~_are_in(found[_ID], news)], changed])
            found = found.sort_values(["time", "entry"], ascending=False)[: self._most]
            waiting = pa.concat_arrays([self._waiting, news]).unique()
            self._waiting = waiting.filter(~_are_in(waiting, changed[_ID]))[-self._most :]
        kept_from = max(since, self._ledger.scored.oldest)
        self._found = found[found.time >= kept_from] if (found.time < kept_from).any() else found
        self._read = snapshot
        if self._is_saved:
            self._save_if_due(since)
        return self._found

    def _news(self, snapshot: Snapshot, since: int) -> pa.Array:
        accuses = pc.field("is_fraud") & (pc.field("source") != "authentication")
        accused, others = [_NO_IDS], [_NO_IDS]
        if snapshot.labels > self._read.labels:
            for labels in self._ledger.new_labels(self._read, [_ID, "is_fraud", "source"], since):
                accused.append(trimmed(labels.filter(accuses)[_ID]))
                others += [trimmed(labels[_ID])] if len(self._found) else []
        news = [pa.concat_arrays(accused)[-self._most :]]
        if len(heard_of := pa.concat_arrays(others)):
            followed = pa.array(self._found[_ID], pa.string())
            news.append(trimmed(followed.filter(pc.is_in(followed, heard_of))))
        if len(self._waiting):
            ids = self._ledger.scored.read(
                pa.schema({_ID: pa.string()}), since, entries=ALL[self._read.rows :]
            )
            news.append(self._waiting.filter(pc.is_in(self._waiting, trimmed(ids[0]))))
        return pa.concat_arrays(news).unique()

    def _load(self, since: int) -> None:
        table = self._ledger.accusations
        mark, parts = table.storage.state()[1:]
        if mark.now > max(since, 0):  # it was saved with a shorter memory
            return
        self._read = Snapshot(0, mark.entries, mark.labels)
        for rows in (whole(table.storage.open(part)) for part in parts):
            if rows[ENTRY.name][0].as_py() == _WAITING:
                self._waiting = trimmed(rows[_ID])
            else:
                found = rows.to_pandas().astype({"fraud_type": "string"})
                self._found = found.sort_values(["time", "entry"], ascending=False)

    def _save_if_due(self, since: int) -> None:
        table, read = self._ledger.accusations, self._read
        if (
            read.rows - table.mark.entries >= 4 * ROWS_BEHIND
            or read.labels - table.mark.labels >= LABELS_BEHIND
        ):
            waiting = pa.table({_ID: self._waiting, ENTRY.name: pa.repeat(_WAITING, len(self._waiting))})
            found = pa.Table.from_pandas(self._found, preserve_index=False)
            mark = Mark(entries=read.rows, labels=read.labels, now=max(since, 0))
            table.put([found, waiting], mark, instead=True)


def _are_in(ids: "pa.Array | pd.Series", others: "pa.Array | pd.Series") -> Bools:
    return np.asarray(pc.is_in(pa.array(ids, pa.string()), trimmed(pa.array(others, pa.string()))))
