"""What the derived tables share: when they catch up, and how they forget."""

import pyarrow as pa
import pyarrow.compute as pc

from ....clock import DAY
from ....stream.batches import TIME
from ..storage.parts import Mark
from ..table import Table

ROWS_BEHIND, LABELS_BEHIND = 2**16, 2**12
"""A derived table catches up when it is so far behind. Until then, that much is what a reader has to scan."""
STEP = 2**18
"""The most entries that it takes in at once."""


def next_step(reached: int, entries: int) -> range:
    return range(reached, min(entries, reached + STEP))


def reset_if_ahead(derived: Table, source: Table, labels: Table | None = None) -> None:
    """Its sources have then been restored from a copy, and will number their next rows anew."""
    mark = derived.mark
    if mark.entries > source.mark.entries or (labels and mark.labels > labels.mark.entries):
        derived.put((), Mark(), instead=True)


def expire_rows(derived: Table, keep_from: int) -> None:
    """In one file at most, and only once they are a day overdue, so that no file is rewritten often."""
    if overdue := derived.parts(until=keep_from - DAY):
        kept = pc.field("timestamp") >= pa.scalar(keep_from, TIME)
        derived.rewrite(overdue[0], lambda rows: rows.filter(kept))
