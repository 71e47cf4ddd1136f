"""The ledger: an append-only store of scored payments and labels, with point-in-time queries."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset
import pyarrow.parquet as pq
from duckdb import DuckDBPyConnection
from filelock import FileLock, Timeout

from ... import clock
from ...arrays import Bools, Ints, Texts
from ...errors import InputError
from ...stream.batches import NAMES, TIME
from ...stream.codecs.scored import without_rules
from ...stream.redaction.tokens import TOKEN
from ..labels.decoding import LABELS
from . import sql
from .scan import Chunk, scan
from .segments import ENTRY, Segment, SegmentedTable, despite_merges
from .sent_features import is_feature, read_rows, supplemented

_DECIDED = pa.schema(
    {"entry": pa.int64(), "timestamp": TIME, "amount": pa.float64(), "backfill": pa.bool_()}
    | dict.fromkeys(
        ["transaction_id", "currency", "merchant_id", "route", "action", "reason", "model_version"],
        pa.string(),
    )
    | dict.fromkeys(["fraud_probability", "entropy", "mutual_information"], pa.float64())
    | {"review_chance": pa.float32(), "degraded": NAMES}
    | dict.fromkeys(["rule", "policy_action", "policy_reason", "policy_version"], pa.string())
)
_LABELS = LABELS.append(ENTRY)
_ID = pc.utf8_trim_whitespace(pc.field("transaction_id"))
"""An earlier release kept the spaces around an id."""

STRAY = 0.01
"""A day with less than this share of a usual day's payments had no traffic, only tests or wrong dates."""


@dataclass(frozen=True)
class Snapshot:
    """The ledger as of an event time, and as far as it had been written. Later arrivals do not change it."""

    at: int
    rows: int
    labels: int


NOTHING = Snapshot(0, 0, 0)


class Matches(NamedTuple):
    """How many of the ids that have a label belong to a payment in the ledger, and how many do not."""

    matched: int
    unmatched: int


class Ledger:
    """The two tables `scored` and `labels` in one folder, and the queries that join them."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.scored, self.labels = SegmentedTable(folder / "scored"), SegmentedTable(folder / "labels")
        self.supplements = SegmentedTable(folder / "supplements")
        """Features that a later backfill added to payments in `scored`."""
        self._reading = FileLock(folder / "reading.lock")

    @property
    def now(self) -> int:
        return self.scored.mark.now

    def snapshot(self, at: int | None = None) -> Snapshot:
        return Snapshot(self.now if at is None else at, self.scored.mark.entries, self.labels.mark.entries)

    @contextmanager
    def held(self) -> Iterator[None]:
        """A lock for readers outside the writer's process: no file is merged or deleted while it is held."""
        if not self.folder.is_dir():
            raise InputError(f"There is no ledger in {self.folder}. Run `dubio feedback`, or check --home.")
        with self._reading:
            yield

    def retention_start(self, now: int, retention: int) -> int:
        """The time `retention` before `now`, where a day without traffic takes no time; 0 if there is none.

        So a clock that jumps ahead, as from an old backfill to today, ages the ledger by one day at most.
        """
        if now - self.scored.oldest_after(0) < retention:
            return 0
        rows = Counter[int]()
        for part in self.scored.parts(until=now):
            rows.update(part.days)
        volumes = list(rows.values()) or [1]
        fewest = STRAY * np.quantile(volumes, 0.5, weights=volumes, method="inverted_cdf")
        days = [day for day, count in rows.items() if count >= fewest and day * clock.DAY <= now]
        remaining = retention
        for day in sorted(days, reverse=True):
            start, end = day * clock.DAY, min((day + 1) * clock.DAY, now)
            if end - start >= remaining:
                return end - remaining
            remaining -= end - start
        return 0

    def tidy(self, keep_from: int) -> None:
        """Compact the segments and delete those before `keep_from`, unless a reader holds the ledger."""
        with suppress(Timeout), self._reading.acquire(blocking=False):
            self.scored.tidy(keep_from)
            self.supplements.tidy(keep_from)
            # A fraud that outlived its label would be taken for genuine, and a label may be dated too early.
            self.labels.tidy(min(keep_from, self.scored.oldest_after(0)), by_arrival=True)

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
        return self._query(query, snapshot, since, snapshot.at, most=most or sql.NO_LIMIT)

    def scan(self, snapshot: Snapshot, since: int = 0, until: int = clock.LATEST) -> Iterator[Chunk]:
        """All scored rows of these times, and some others. It is safe while another process writes."""
        return scan(self.scored, snapshot.rows, since, until)

    def labels_where(self, snapshot: Snapshot, condition: pc.Expression, since: int = 0) -> pa.Table:
        """The labels that meet a condition on `transaction_id` and `is_fraud`, omitting some older ones."""
        tables = [_LABELS.empty_table()]
        for chunk in scan(self.labels, snapshot.labels, since, clock.LATEST):
            ids = pc.utf8_trim_whitespace(chunk["transaction_id"])
            rows = pa.table(
                {"transaction_id": ids, "is_fraud": chunk["is_fraud"], "row": np.arange(len(chunk))}
            )
            tables.append(chunk.take(rows.filter(condition)["row"].to_numpy(), _LABELS))
        return pa.concat_tables(tables)

    def view_of(self, view: Literal["facts", "delays"], rows: pa.Table, snapshot: Snapshot) -> pd.DataFrame:
        """A view of ledger.sql for some scanned rows alone. A column that they lack counts as null."""
        ids = pc.utf8_trim_whitespace(rows["transaction_id"]).combine_chunks()
        since = rows["timestamp"].cast(pa.int64()).to_numpy().min(initial=clock.LATEST) - clock.DAY
        labels = self.labels_where(snapshot, pc.field("transaction_id").isin(ids), since)
        scored = pa.concat_tables([_DECIDED.empty_table(), rows], promote_options="default")

        def answer(database: DuckDBPyConnection) -> pd.DataFrame:
            database.register("scored", scored)
            database.register("labels", labels)
            sql.create_views(database, at=snapshot.at)
            return database.execute(f"SELECT * FROM {view} ORDER BY time, transaction_id").df()

        return sql.run(answer)

    def closing_facts(self, since: int, until: int, delay: int) -> pd.DataFrame:
        """The facts of these times, each with the labels known one `delay` after the end of its day."""
        query = "SELECT * EXCLUDE (transaction_id) FROM facts"
        return self._query(query, self.snapshot(clock.LATEST), since, until, closing=delay)

    def delays(self, snapshot: Snapshot, since: int = 0) -> pd.DataFrame:
        """The `delays` of ledger.sql, in their payments' order."""
        query = "SELECT * FROM delays ORDER BY time, transaction_id, delay, source"
        return self._query(query, snapshot, since, snapshot.at)

    def new_labels(self, before: Snapshot, since: int) -> pa.Table:
        """The id, `is_fraud` and source of labels after `before`, omitting some dated before `since`."""
        columns = ["transaction_id", "is_fraud", "source"]
        return _newer(self.labels.parts(since), before.labels, _LABELS, columns)

    def new_rows(self, before: Snapshot, since: int) -> pa.Table:
        """The ids of rows that were scored after `before`, omitting some dated before `since`."""
        return _newer(self.scored.parts(since), before.rows, _DECIDED, ["transaction_id"])

    def labels_between(self, before: Snapshot, now: int, *, verified: bool = False) -> int:
        """The number of labels that are known by `now` and were not `before`. A repeat counts once.

        `verified` leaves out withdrawals, and payments that a history merely presumes genuine.
        """
        query = """
            SELECT count(*) AS news FROM (
                SELECT 1 FROM labels WHERE epoch_ms(timestamp) <= getvariable('at')
                    AND NOT ($verified AND (presumed OR is_fraud IS NULL))
                GROUP BY trim(transaction_id), source, is_fraud
                HAVING NOT bool_or(entry < $entries AND epoch_ms(timestamp) <= $time)
            )
        """
        known = self._query(
            query, self.snapshot(now), 0, 0, entries=before.labels, time=before.at, verified=verified
        )
        return int(known.news[0])

    def without_payment(self, ids: list[str]) -> list[str]:
        """Those of these ids that belong to no payment in the ledger."""
        among = _ID.isin(pa.array(ids, pa.string()))
        there = set(_dataset(self.scored.parts(), _DECIDED).to_table({"id": _ID}, among)["id"].to_pylist())
        return [one for one in ids if one not in there]

    def label_matches(self) -> Matches:
        """Of all labels that have arrived, whatever their time."""
        query = """
            SELECT count(*) AS ids,
                count(*) FILTER (id IN (SELECT trim(transaction_id) FROM scored)) AS matched
            FROM (SELECT DISTINCT trim(transaction_id) AS id FROM labels)
        """
        found = self._query(query, self.snapshot(), 0, clock.LATEST)
        return Matches(int(found.matched[0]), int(found.ids[0] - found.matched[0]))

    def standing_of(self, ids: list[str], since: int) -> pd.DataFrame:
        """These payments, from that time on, and whether each is a fraud by all labels that have arrived."""
        query = """
            SELECT entry, transaction_id, time, amount, reason, fraud_type, known_at, source,
                coalesce(label = 1, false) AS is_fraud
            FROM facts
        """
        among = _ID.isin(pc.utf8_trim_whitespace(pa.array(ids, pa.string())))
        times = _dataset(self.scored.parts(since), _DECIDED).to_table(["timestamp"], among)["timestamp"]
        earliest = times.cast(pa.int64()).to_numpy().min(initial=clock.LATEST)
        frauds = self._query(
            query, self.snapshot(clock.LATEST), max(since, earliest), clock.LATEST, among=among
        )
        return frauds.astype({"fraud_type": "string"})

    def confirmed(self, snapshot: Snapshot, since: int, most: int) -> pd.DataFrame:
        """The latest payments that a label calls fraud, and as many that one calls genuine."""
        query = """
            SELECT entry, label = 1 AS is_fraud, fraud_type FROM facts
            WHERE label IS NOT NULL AND NOT presumed
            QUALIFY row_number() OVER (PARTITION BY label ORDER BY time DESC) <= $most
        """
        return self._query(query, snapshot, since, clock.LATEST, most=most)

    def hourly_routes(self, snapshot: Snapshot, since: int) -> pd.DataFrame:
        """The number of `decisions` for each `route` and `hour`."""
        query = """
            SELECT time - time % 3600000 AS hour, route, count(*) AS decisions
            FROM payments WHERE NOT backfill GROUP BY ALL
        """
        return self._query(query, snapshot, since, snapshot.at + clock.DAY)

    def latest_decisions(self, count: int) -> pd.DataFrame:
        """The rows that were decided last, in that order, with the policy's own action and reason."""
        tables, decided = [_DECIDED.empty_table()], ~pyarrow.dataset.field("backfill")
        for part in reversed(self.scored.parts()):
            tables.insert(0, _dataset([part], _DECIDED).to_table(filter=decided))
            if sum(map(len, tables)) >= count:
                break
        decisions: pd.DataFrame = without_rules(pa.concat_tables(tables)[-count:]).to_pandas()
        return decisions

    def latest_entries(self, count: int) -> Ints:
        """The entries of the latest rows by date, in time order. After a backlog, others arrived last."""
        plausible = pyarrow.dataset.field("timestamp") <= pa.scalar(clock.now() + clock.DAY, TIME)
        latest = _DECIDED.empty_table().select(["timestamp", "entry"])
        for part in sorted(self.scored.parts(), key=lambda part: -part.mark.newest):
            if len(latest) == count and part.mark.newest < latest["timestamp"][0].value:
                break
            more = _dataset([part], _DECIDED).to_table(latest.column_names, plausible)
            latest = pa.concat_tables([latest, more])
            latest = latest.sort_by([("timestamp", "ascending"), ("entry", "ascending")])[-count:]
        entries: Ints = latest["entry"].to_numpy()
        return entries

    def entries_since(self, since: int) -> Ints:
        """The first entry of each payment dated from then on, in the order of their arrival."""
        recent = pyarrow.dataset.field("timestamp") >= pa.scalar(max(since, 0), TIME)
        columns = {"id": _ID, "entry": pc.field("entry")}
        rows = _dataset(self.scored.parts(since), _DECIDED).to_table(columns, recent)
        return np.sort(rows.group_by("id").aggregate([("entry", "min")])["entry_min"])

    @despite_merges
    def holds(self, ids: Texts, times: Ints, cards: Texts | None = None) -> Bools:
        """Which of these payments it has, under the same id and at the same time.

        But not those whose card has another token in `cards`: under a new key, no profile knows it.
        """
        parts = self.scored.parts(times.min(initial=clock.LATEST), times.max(initial=0))
        among = _ID.isin(pa.array(ids, pa.string()))
        columns = {"id": _ID, "time": pc.field("timestamp"), "card": pc.field("card_id")}
        there = _dataset(parts, _DECIDED.append(pa.field("card_id", pa.string()))).to_table(columns, among)
        own = [ids, times]
        stored = [there["id"].to_numpy(), there["time"].cast(pa.int64()).to_numpy()]
        if cards is None:
            return _are_among(own, stored)
        tokens, stored_tokens = _tokens_in(pa.array(cards, pa.string())), _tokens_in(there["card"])
        has_no_token = _are_among(own, stored) & (tokens == "")
        has_no_token |= _are_among(own, [column[stored_tokens == ""] for column in stored])
        known: Bools = has_no_token | _are_among([*own, tokens], [*stored, stored_tokens])
        return known

    @despite_merges
    def rows(self, entries: Ints, columns: pa.Schema) -> pa.Table:
        """The scored rows of these entries that are still there, in this order, each with its `entry`.

        A feature is read from whatever was sent. Any other column is null in rows scored without it.
        """
        asked = columns = columns.append(ENTRY)
        if has_supplements := any(map(is_feature, columns)) and bool(self.supplements.parts()):
            columns = pa.unify_schemas(
                [columns, pa.schema({"transaction_id": pa.string(), "timestamp": TIME})]
            )
        tables = [columns.empty_table()]
        before = 0
        for part in self.scored.parts():
            first, before = before, part.mark.entries
            if not ((first <= entries) & (entries < before)).any():
                continue
            with pq.ParquetFile(part.path) as file:
                wanted = np.isin(file.read(["entry"])["entry"], entries)
                if wanted.any():
                    tables.append(read_rows(file, wanted, columns))
        table = pa.concat_tables(tables, promote_options="default")
        if has_supplements:
            table = supplemented(table, self.supplements).select(asked.names)
        return table.take(np.searchsorted(table["entry"], entries[np.isin(entries, table["entry"])]))

    def _query(
        self,
        query: str,
        snapshot: Snapshot,
        since: int,
        until: int,
        closing: int = clock.LATEST,
        among: pyarrow.dataset.Expression | None = None,
        **values: int,
    ) -> pd.DataFrame:
        def answer(database: DuckDBPyConnection) -> pd.DataFrame:
            # A lookup of a few payments does without labels that are dated long before them.
            labels = self.labels.parts(0 if among is None else since - clock.DAY)
            tables = {
                "scored": _dataset(self.scored.parts(since, until), _DECIDED),
                "labels": _dataset(labels, _LABELS),
            }
            for name, table in tables.items():
                database.register(name, table if among is None else table.to_table(filter=among))
            sql.create_views(database, **vars(snapshot), since=since, until=until, closing=closing)
            return database.execute(query, values).df()

        return sql.run(answer, self.folder)


def texts(column: pd.Series) -> Texts:
    """A column of a query's result, with None for its gaps."""
    values: Texts = pa.array(column, pa.string()).to_numpy(zero_copy_only=False)
    return values


def _newer(parts: list[Segment], entries: int, schema: pa.Schema, columns: list[str]) -> pa.Table:
    parts = [part for part in parts if part.mark.entries > entries]
    wanted = {name: _ID if name == "transaction_id" else pc.field(name) for name in columns}
    return _dataset(parts, schema).to_table(wanted, pyarrow.dataset.field("entry") >= entries)


def _dataset(parts: list[Segment], schema: pa.Schema) -> pyarrow.dataset.Dataset:
    return pyarrow.dataset.dataset([part.path for part in parts], schema, "parquet")


def _are_among(rows: list[np.ndarray], others: list[np.ndarray]) -> Bools:
    """Both are given column by column."""
    return np.asarray(pd.MultiIndex.from_arrays(rows).isin(pd.MultiIndex.from_arrays(others)))


def _tokens_in(cards: pa.Array | pa.ChunkedArray) -> Texts:
    """Empty where a card is no token."""
    tokens = pc.if_else(pc.match_substring_regex(cards, TOKEN.pattern), cards, "").fill_null("")
    return np.asarray(tokens, object)
