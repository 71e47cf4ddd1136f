"""The cards that have a standing fraud label, for the list that declines their payments."""

import numpy as np
import pandas as pd
import pyarrow as pa

from ...clock import DAY, LATEST
from ..ledger.ledger import Ledger

USUAL_BLOCK = 30 * DAY
NO_CARDS = (
    pa.schema(
        dict.fromkeys(["card_id", "transaction_id", "source"], pa.string())
        | dict.fromkeys(["known_at", "until"], pa.int64())
    )
    .empty_table()
    .to_pandas()
)

_CARD = pa.schema({"card_id": pa.string()})


class FraudCards:
    """Lists each card until `duration` after the latest of its frauds became known.

    Only a label lists a card. A decline does not, so a card's own listing never prolongs it.
    """

    def __init__(self, ledger: Ledger, duration: int) -> None:
        self._ledger, self._duration = ledger, duration
        self._accused: pd.DataFrame | None = None
        self._cards = pd.Series(index=np.empty(0, np.int64), dtype=object)
        """By entry, so that each is read once."""
        self._listed: pd.DataFrame = NO_CARDS

    def listed(self, accused: pd.DataFrame, now: int) -> pd.DataFrame:
        """From `Accusations`, in the columns of `NO_CARDS`. The same object until it changes."""
        if accused is self._accused and not (self._listed.until <= now).any():
            return self._listed
        frauds = accused[accused.is_fraud & (accused.known_at + self._duration > now)]
        known_at = frauds.known_at.to_numpy(np.int64)
        frauds = frauds.assign(
            card_id=self._cards_of(frauds.entry),
            known_at=known_at,
            until=(known_at + self._duration).clip(max=LATEST),
        )
        latest = frauds[frauds.card_id != ""].sort_values(["known_at", "entry"])
        listed = latest.drop_duplicates("card_id", keep="last")[NO_CARDS.columns].reset_index(drop=True)
        if not (listed := listed.astype(NO_CARDS.dtypes)).equals(self._listed):
            self._listed = listed
        self._accused = accused
        return self._listed

    def _cards_of(self, entries: pd.Series) -> np.ndarray:
        """Empty for a payment without a card."""
        cards = self._cards.reindex(entries.to_numpy())
        if len(new := cards.index[cards.isna()]):
            rows = self._ledger.rows(new.to_numpy(), _CARD)
            cards.loc[rows["entry"].to_numpy()] = rows["card_id"].to_numpy()
        self._cards = cards.fillna("").str.strip()
        return self._cards.to_numpy()
