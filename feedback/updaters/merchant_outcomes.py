"""Updating the merchants' daily counts of payments and frauds in the state store, from the ledger."""

from collections.abc import Collection

from ...clock import DAY
from ...stream.profiles.merchant_risk import EVERYONE, REMEMBERED_DAYS, count_days, merge_days
from ...stream.state.stores import Store
from ..labels.reject_inference import merchant_labels
from ..ledger.ledger import Ledger, Snapshot, texts


class MerchantOutcomes:
    """The updater of the daily counts behind the merchant features.

    Days are counted afresh and overwritten, never added to, so that no restart counts a payment twice.
    """

    def __init__(self, ledger: Ledger, store: Store) -> None:
        self._ledger, self._store = ledger, store
        self._counted: Snapshot | None = None
        self._written: tuple[bytes | None, int, set[str]] | None = None

    def refresh(self, now: int, delay: int, withdrawn: Collection[str] = ()) -> None:
        """Count what may have changed, up to the day after the next to close: a scorer must find it ready."""
        ledger, snapshot, closing = self._ledger, self._ledger.snapshot(now), (now - delay) // DAY
        first = closing - REMEMBERED_DAYS
        stored = self._store.labelled_days()
        if self._counted and self._written == (stored, delay, set(withdrawn)):
            changed = (
                (self._counted.at - delay) // DAY + 2,
                ledger.scored.oldest_after(self._counted.rows) // DAY,
                (ledger.labels.oldest_after(self._counted.labels) - delay) // DAY - 1,
            )
            first = max(first, min(changed))
        if first <= closing + 1:
            facts = ledger.closing_facts(first * DAY, (closing + 2) * DAY - 1, delay)
            labels, counted = merchant_labels(facts, withdrawn)
            facts, labels = facts[counted], labels[counted]
            days = count_days(
                facts.time.to_numpy(), texts(facts.merchant_id), facts.amount.to_numpy(), labels
            )
            self._store.add_merchant_days(days)
            if days:  # worked out and not read back, so that a loss at any moment shows next time
                stored = merge_days({EVERYONE: stored or b""}, {EVERYONE: days[EVERYONE]})[EVERYONE]
        self._counted, self._written = snapshot, (stored, delay, set(withdrawn))
