"""The ledger's recent verified frauds, followed as rows and labels come."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..stream.clock import DAY, LATEST
from .ledger import NOTHING, Ledger, Snapshot

OLDEST = 60 * DAY
MOST_ACCUSED = 20_000
"""The latest labels of fraud that are followed."""


class VerifiedFrauds:
    """Only the payments that something new was heard of are looked up."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._read = ledger, NOTHING
        self._accused: dict[str, None] = {}
        """In the order that they were accused in. A payment may reach the ledger after its label."""
        self._frauds = ledger.frauds_among([], LATEST)

    def latest(self, snapshot: Snapshot) -> pd.DataFrame:
        """As `Ledger.frauds_among` gives them, the latest first."""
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
