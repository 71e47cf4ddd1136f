"""Following the payments that any label has called fraud, as labels and payments arrive in either order."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...clock import LATEST
from .ledger import NOTHING, Ledger, Snapshot


class Accusations:
    """An incrementally updated list: only payments with a new label or row are queried.

    It holds the latest `most` of those that are at most `oldest` old.
    """

    def __init__(self, ledger: Ledger, oldest: int, most: int) -> None:
        self._ledger, self._oldest, self._most, self._read = ledger, oldest, most, NOTHING
        self._ids: dict[str, None] = {}
        """In the order that they were accused in."""
        self._found = ledger.standing_of([], LATEST)

    def follow(self, snapshot: Snapshot) -> pd.DataFrame:
        """In the columns of `Ledger.standing_of`, the latest first. The same object until it changes."""
        since, found = snapshot.at - self._oldest, self._found
        if (news := self._news(since)) or (found.time < since).any():
            changed = [self._ledger.standing_of(news, since)] if news else []
            found = pd.concat([found[~found.transaction_id.isin(news)], *changed])
            self._found = found[found.time >= since].sort_values(["time", "entry"], ascending=False)[
                : self._most
            ]
        self._read = snapshot
        return self._found

    def _news(self, since: int) -> list[str]:
        labels, rows = self._ledger.new_labels(self._read, since), self._ledger.new_rows(self._read, since)
        accuses = pc.field("is_fraud") & (pc.field("source") != "authentication")
        accused = labels.filter(accuses)["transaction_id"][-self._most :].to_pylist()
        self._ids = dict.fromkeys([*self._ids, *accused][-self._most :])
        heard_of = pa.concat_tables([labels.select(rows.column_names), rows])["transaction_id"]
        followed = pa.array([*self._ids, *self._found.transaction_id], pa.string())
        news: list[str] = heard_of.filter(pc.is_in(heard_of, followed)).unique().to_pylist()
        return news
