"""Adaptive batch size: a batch is all that has arrived, as far as that can be decided soon.

In light traffic a batch is the few records that came during the last commit. On a backlog it is large, and
the cost of a commit is spread thin.
"""

from dataclasses import dataclass

from ..decider import REVIEW_WINDOW
from ..state.claims import DUPLICATE_WINDOW, SPARE

FIRST_LIMIT = 256
LONGEST_BATCH = 1.0
"""Seconds that a batch should take at most: new records wait for its end, and so does a rebalance."""


@dataclass(frozen=True, kw_only=True)
class Pace:
    """A scorer's batching limits, with its review and deduplication windows."""

    batch_size: int = 20_000
    """The most records in a batch."""
    batch_wait: float = 0.001
    """Seconds that a batch waits to fill, from its first record."""
    review_window: int = REVIEW_WINDOW
    duplicate_window: int = DUPLICATE_WINDOW

    @property
    def claim_lifetime(self) -> int:
        return self.duplicate_window + SPARE

    @property
    def first_limit(self) -> int:
        return min(FIRST_LIMIT, self.batch_size)

    def next_limit(self, limit: int, records: int, seconds: float) -> int:
        """The size limit of the next batch, after one of `records` that took `seconds`.

        >>> [Pace().next_limit(1000, *last) for last in [(1000, 0.1), (1000, 0.8), (1000, 40), (5, 0.1)]]
        [4000, 1250, 256, 1000]
        """
        if records < limit and seconds < LONGEST_BATCH:
            return limit
        fitting = min(int(records * LONGEST_BATCH / seconds), 4 * limit)
        # A stalled broker makes any batch slow, and tiny ones would only add commits.
        return min(max(fitting, FIRST_LIMIT), self.batch_size)
