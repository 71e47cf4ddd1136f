"""The number of decisions on each route, by the hour."""

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ....clock import HOUR, LATEST
from ....stream.batches import TIME
from ..storage.parts import Mark, Shape
from ..table import Table
from .trailing import ROWS_BEHIND, next_step

SHAPE = Shape(pa.schema({"timestamp": TIME, "route": pa.string(), "decisions": pa.int64()}), "timestamp")

_COUNTED = pa.schema({"timestamp": TIME, "route": pa.string(), "backfill": pa.bool_()})


class Traffic:
    """The stored sums, to which a reader adds the latest payments."""

    def __init__(self, table: Table, scored: Table) -> None:
        self.table, self._scored = table, scored

    def hourly(self, since: int, until: int, end: int) -> pd.DataFrame:
        """The `decisions` for each `route` and `hour` within these times, by the first `end` entries."""
        since = max(since, self._scored.oldest)
        whole = -(-since // HOUR) * HOUR
        with self.table.storage.pinned(to_write=False):
            stored, counted = self.table.read(SHAPE.columns, whole, until), self.table.mark.entries
        first_hour, latest = (
            self._count(range(counted), since, whole - 1),
            self._count(range(counted, end), since, until),
        )
        sums = _summed(pa.concat_tables([stored, first_hour, latest]))
        hourly: pd.DataFrame = sums.set_column(0, "hour", sums[0].cast(pa.int64())).to_pandas()
        return hourly

    def catch_up(self) -> bool:
        """Take one step, if one is due."""
        counted, end = self.table.mark.entries, self._scored.mark.entries
        if end - counted < ROWS_BEHIND:
            return False
        step = next_step(counted, end)
        self.table.put([self._count(step)], Mark(entries=step.stop))
        self.table.compact()
        return True

    def _count(self, entries: range, since: int = 0, until: int = LATEST) -> pa.Table:
        sums = [SHAPE.columns.empty_table()]
        for rows in self._scored.pieces(_COUNTED, since, until, entries):
            decided = rows.filter(~pc.field("backfill"))
            hours, ones = pc.floor_temporal(decided["timestamp"], unit="hour"), pa.repeat(1, len(decided))
            sums.append(_summed(pa.table([hours, decided["route"], ones], schema=SHAPE.columns)))
        return _summed(pa.concat_tables(sums))


def _summed(counts: pa.Table) -> pa.Table:
    sums = counts.group_by(["timestamp", "route"], use_threads=False).aggregate([("decisions", "sum")])
    return sums.select(["timestamp", "route", "decisions_sum"]).rename_columns(SHAPE.columns.names)
