"""Every scored row and every label, kept as they came, and what they amounted to at any time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ..errors import InputError
from ..models.arrays import Ints, Texts
from ..stream import clock
from ..stream.decisions import TIME
from .journal import Journal, Part
from .labels import LABELS

MOST_ACCUSED = 20_000
"""The latest labels of fraud that are searched for cases."""

_VIEWS = files(__package__).joinpath("ledger.sql").read_text()
_DECIDED = pa.schema(
    {"entry": pa.int64(), "timestamp": TIME, "amount": pa.float64(), "backfill": pa.bool_()}
    | dict.fromkeys(
        ["transaction_id", "currency", "merchant_id", "route", "action", "reason", "model_version"],
        pa.string(),
    )
    | dict.fromkeys(["fraud_probability", "entropy", "mutual_information"], pa.float64())
    | {"review_chance": pa.float32()}
)


@dataclass(frozen=True)
class Snapshot:
    """The ledger as of an event time, and as far as it had been written. Later arrivals do not change it."""

    at: int
    rows: int
    labels: int


class Ledger:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scored, self.labels = Journal(folder / "scored"), Journal(folder / "labels")
        self._reading = FileLock(folder / "reading.lock")

    @property
    def now(self) -> int:
        return self.scored.mark.now

    def snapshot(self, at: int | None = None) -> Snapshot:
        return Snapshot(self.now if at is None else at, self.scored.mark.entries, self.labels.mark.entries)

    @contextmanager
    def held(self) -> Iterator[None]:
        """For a reader in another process than the writer: keeps files from being tidied away meanwhile."""
        if not self.folder.is_dir():
            raise InputError(f"There is no ledger in {self.folder}. Run `dubio feedback`, or check --home.")
        with self._reading:
            yield

    def tidy(self, keep_from: int) -> None:
        with suppress(Timeout), self._reading.acquire(blocking=False):
            self.scored.tidy(keep_from)
            # A fraud that outlived its label would be taken for genuine.
            self.labels.tidy(min(keep_from, self.scored.oldest_after(0)))

    def facts(self, snapshot: Snapshot, since: int = 0, most: int | None = None) -> pd.DataFrame:
        """The `facts` of ledger.sql in time order, with the number of payments that each `stands_for`.

        Beyond `most` rows, those that are not frauds and were not reviewed are sampled to about so many.
        """
        query = """
            SELECT *, if(label = 1 OR reviewed, 1, greatest(1, count(*) OVER () / $most)) AS stands_for
            FROM facts
            QUALIFY md5_number_lower(transaction_id) / 2 ** 64 * stands_for < 1
            ORDER BY time, entry
        """
        return self._query(query, snapshot, since, snapshot.at, most=most or 2**62)

    def closing_facts(self, since: int, until: int, delay: int) -> pd.DataFrame:
        """The facts of these times, each with the labels known one `delay` after the end of its day."""
        query = "SELECT time, amount, merchant_id, label FROM facts"
        return self._query(query, self.snapshot(clock.LATEST), since, until, closing=delay)

    def delays(self, snapshot: Snapshot, since: int = 0) -> pd.DataFrame:
        """The `delays` of ledger.sql, in their payments' order."""
        query = "SELECT * FROM delays ORDER BY time, transaction_id, delay, source"
        return self._query(query, snapshot, since, snapshot.at)

    def labels_between(self, before: Snapshot, now: int, *, verified: bool = False) -> int:
        """How many are known by `now` and were not `before`. One that is repeated counts once.

        `verified` leaves out withdrawals, and payments that a history merely presumes genuine.
        """
        query = """
            SELECT count(*) AS news FROM (
                SELECT 1 FROM labels WHERE epoch_ms(timestamp) <= getvariable('at')
                    AND NOT ($verified AND (presumed OR is_fraud IS NULL))
                GROUP BY transaction_id, source, is_fraud
                HAVING NOT bool_or(entry < $entries AND epoch_ms(timestamp) <= $time)
            )
        """
        known = self._query(
            query, self.snapshot(now), 0, 0, entries=before.labels, time=before.at, verified=verified
        )
        return int(known.news[0])

    def latest_frauds(self, since: int, until: int) -> pd.DataFrame:
        """The verified frauds of these times by all labels that have arrived, the latest first."""
        query = """
            SELECT entry, transaction_id, named.fraud_type FROM facts JOIN (
                SELECT transaction_id, arg_max(nullif(fraud_type, ''), (label_time, source)) AS fraud_type
                FROM statements WHERE is_fraud GROUP BY transaction_id
            ) AS named USING (transaction_id)
            WHERE label = 1 AND reason != 'incomplete'
            ORDER BY time DESC, entry DESC
        """
        labels = _dataset(self.labels.parts(since), LABELS)
        accused = labels.to_table(["transaction_id"], pyarrow.dataset.field("is_fraud"))["transaction_id"]
        frauds = self._query(
            query, self.snapshot(clock.LATEST), since, until, among=accused[-MOST_ACCUSED:].to_pylist()
        )
        return frauds.astype({"fraud_type": "string"})

    def latest_decisions(self, count: int) -> pd.DataFrame:
        """The rows that were decided last, in that order."""
        tables, decided = [_DECIDED.empty_table()], ~pyarrow.dataset.field("backfill")
        for part in reversed(self.scored.parts()):
            tables.insert(0, _dataset([part], _DECIDED).to_table(filter=decided))
            if sum(map(len, tables)) >= count:
                break
        decisions: pd.DataFrame = pa.concat_tables(tables)[-count:].to_pandas()
        return decisions

    def rows(self, entries: Ints, columns: pa.Schema) -> pa.Table:
        """Those of these entries that are still there, in this order, each with its `entry`.

        A column is null in rows that were scored without it.
        """
        columns = columns.append(pa.field("entry", pa.int64()))
        tables = [columns.empty_table()]
        before = 0
        for part in self.scored.parts():
            first, before = before, part.mark.entries
            if not ((first <= entries) & (entries < before)).any():
                continue
            with pq.ParquetFile(part.path) as file:
                wanted = np.isin(file.read(["entry"])["entry"], entries)
                if wanted.any():
                    there = set(file.schema_arrow) & set(columns)
                    tables.append(file.read([column.name for column in there]).filter(wanted))
        table = pa.concat_tables(tables, promote_options="default")
        return table.take(np.searchsorted(table["entry"], entries[np.isin(entries, table["entry"])]))

    def _query(
        self,
        query: str,
        snapshot: Snapshot,
        since: int,
        until: int,
        closing: int = clock.LATEST,
        among: list[str] | None = None,
        **values: int,
    ) -> pd.DataFrame:
        with (
            TemporaryDirectory(prefix="spill-", dir=self.folder) as spill,
            duckdb.connect(
                config={"temp_directory": spill, "memory_limit": "1GB", "autoinstall_known_extensions": False}
            ) as database,
        ):
            tables = {
                "scored": _dataset(self.scored.parts(since, until), _DECIDED),
                "labels": _dataset(self.labels.parts(), LABELS.append(_DECIDED.field("entry"))),
            }
            for name, table in tables.items():
                if among is not None:
                    table = table.to_table(
                        filter=pyarrow.dataset.field("transaction_id").isin(pa.array(among, pa.string()))
                    )
                database.register(name, table)
            for name, value in (
                vars(snapshot) | {"since": since, "until": until, "closing": closing}
            ).items():
                database.execute(f'SET VARIABLE "{name}" = {int(value)}::BIGINT')
            return database.execute(_VIEWS).execute(query, values).df()


def texts(column: pd.Series) -> Texts:
    """A column of a query's result, with None for its gaps."""
    values: Texts = pa.array(column, pa.string()).to_numpy(zero_copy_only=False)
    return values


def _dataset(parts: list[Part], schema: pa.Schema) -> pyarrow.dataset.Dataset:
    return pyarrow.dataset.dataset([part.path for part in parts], schema, "parquet")
