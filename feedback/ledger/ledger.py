"""The ledger: an append-only store of scored payments and labels, with point-in-time queries."""

from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection

from ... import clock
from ...arrays import Bools, Ints, Texts
from ...stream.batches import NAMES, TIME
from ...stream.codecs.scored import without_rules
from ...stream.redaction.tokens import TOKEN
from . import sql
from .derived import sample
from .derived.index import KEYS, keys_of, trimmed
from .storage.parts import conformed, numbers
from .table import ALL, ENTRY
from .tables import NOTHING, NUMBERED_LABELS, Snapshot, Tables

__all__ = ["ENOUGH_FOR_DELAYS", "NOTHING", "Ledger", "Matches", "Snapshot", "texts"]

FEW_IDS = 2000
"""The labels of more are found sooner by a scan than by the index."""
FEW_ROWS = 2**15
"""A query on no more needs neither threads nor a disk."""
LABELS_AT_ONCE = 2**20
ENOUGH_FOR_DELAYS = 100_000
"""Payments that were reviewed or called fraud."""
DECIDED_WITHIN = 2**20
"""The latest rows, among which the latest decisions are looked for."""

_ENDINGS = files(__package__).joinpath("endings.sql").read_text()
_ID = pa.schema({"transaction_id": pa.string()})
_DATED = pa.schema([*_ID, ENTRY, ("timestamp", TIME), ("backfill", pa.bool_())])
_OF_FACTS = pa.schema(
    dict(zip(_DATED.names, _DATED.types, strict=True))
    | dict.fromkeys(["amount", "fraud_probability"], pa.float64())
    | dict.fromkeys(["currency", "merchant_id", "route", "action", "reason", "model_version"], pa.string())
    | {"review_chance": pa.float32(), "degraded": NAMES}
    | dict.fromkeys(["rule", "policy_action", "policy_reason", "policy_version"], pa.string())
)
_OF_ENDINGS = pa.schema([*_OF_FACTS, ("decided_at", TIME), ("review_by", TIME)])
_DECIDED = pa.schema([*_OF_FACTS, ("entropy", pa.float64()), ("mutual_information", pa.float64())])


class Matches(NamedTuple):
    """How many of the ids that have a label belong to a payment in the ledger, and how many do not."""

    matched: int
    unmatched: int


class Ledger(Tables):
    """The queries that join payments and labels. Each reads only the rows that its answer rests on."""

    def facts(self, snapshot: Snapshot, since: int = 0, most: int | None = None) -> pd.DataFrame:
        """The `facts` of ledger.sql in time order, with the number of payments that each `stands_for`.

        Beyond `most` rows, those that are not frauds and were not reviewed are sampled to about so many.
        """
        return self._sampled("facts", _OF_FACTS, snapshot, since, most)

    def endings(self, snapshot: Snapshot, since: int, most: int | None = None) -> pd.DataFrame:
        """Like `facts`, and whether each payment was `stopped` in the end: 1, 0, or NaN if it is unknown."""
        return self._sampled(f"({_ENDINGS})", _OF_ENDINGS, snapshot, since, most)

    def start_of_notable(self, snapshot: Snapshot, most: int) -> int:
        """The time from which about `most` payments were reviewed or called fraud; 0 if fewer ever were."""
        times = self.sample.notable_times()
        times = times[times <= snapshot.at]
        return int(np.partition(times, -most)[-most]) if len(times) > most else 0

    def labels_where(self, snapshot: Snapshot, condition: pc.Expression, since: int = 0) -> pa.Table:
        """The labels that meet a condition, in their order of arrival, omitting some older ones."""
        pieces = self.labels.pieces(NUMBERED_LABELS, since, entries=ALL[: snapshot.labels])
        chosen = (rows.filter(condition) for rows in pieces)
        return pa.concat_tables([NUMBERED_LABELS.empty_table(), *chosen]).sort_by(ENTRY.name)

    def view_of(self, view: Literal["facts", "delays"], rows: pa.Table, snapshot: Snapshot) -> pd.DataFrame:
        """A view of ledger.sql for some scored rows alone. A column that they lack counts as null."""
        rows = rows.take(np.unique(numbers(rows[ENTRY.name]), return_index=True)[1])
        since = numbers(rows["timestamp"]).min(initial=clock.LATEST)
        return self._query(f"SELECT * FROM {view} ORDER BY time, transaction_id", rows, snapshot, since)

    def closing_facts(self, since: int, until: int, delay: int) -> pd.DataFrame:
        """The facts of these times, each with the labels known one `delay` after the end of its day."""
        query, snapshot = (
            "SELECT * EXCLUDE (transaction_id) FROM facts",
            self.snapshot(until + clock.DAY + delay),
        )
        rows = self.scored.read(_OF_FACTS, since, until, ALL[: snapshot.rows])
        return self._query(query, rows, snapshot, since, closing=delay)

    def delays(self, snapshot: Snapshot, since: int = 0, most: int | None = None) -> pd.DataFrame:
        """The `delays` of ledger.sql, in their payments' order. Among many payments, of the notable ones.

        Of those, about `most` are drawn by the hashes of their ids.
        """
        query = "SELECT * FROM delays ORDER BY time, transaction_id, delay, source"
        rows = self._labelled(snapshot, since, snapshot.at)
        if most and len(rows) > most and self._are_many(snapshot, since, snapshot.at):
            rows = rows.filter(keys_of(rows["transaction_id"]) < most / len(rows) * KEYS.high)
        return self._query(query, rows, snapshot, since)

    def confirmed(self, snapshot: Snapshot, since: int, most: int) -> pd.DataFrame:
        """The latest payments that a label calls fraud, and as many that one calls genuine."""
        query = f"""
            SELECT entry, label = 1 AS is_fraud, fraud_type FROM facts
            WHERE label IS NOT NULL AND NOT presumed
            QUALIFY row_number() OVER (PARTITION BY label ORDER BY time DESC) <= {most:d}
        """
        return self._query(query, self._labelled(snapshot, since, clock.LATEST), snapshot, since)

    def standing_of(self, ids: pa.Array | list[str], since: int) -> pd.DataFrame:
        """These payments, from that time on, and whether each is a fraud by all labels that have arrived."""
        query = """
            SELECT entry, transaction_id, time, amount, reason, fraud_type, known_at, source,
                coalesce(label = 1, false) AS is_fraud
            FROM facts
        """
        read = "transaction_id", "timestamp", "amount", "reason", "policy_reason", "degraded"
        rows = self.find(ids, pa.schema(map(_OF_FACTS.field, read)), since=since)
        earliest = numbers(rows["timestamp"]).min(initial=clock.LATEST)
        frauds = self._query(query, rows, self.snapshot(clock.LATEST), earliest)
        return frauds.astype({"fraud_type": "string"})

    def new_labels(self, before: Snapshot, columns: list[str], since: int = 0) -> Iterator[pa.Table]:
        """The labels after `before`, a file at a time, omitting some that came before `since`."""
        schema = pa.schema(map(NUMBERED_LABELS.field, columns))
        return self.labels.pieces(schema, since, entries=ALL[before.labels :])

    def may_have_labels(self, count: int, before: Snapshot, now: int) -> bool:
        """False if `labels_between` is surely fewer, which is far sooner told."""
        postdated = self.labels.count(before.at, now, ALL[: before.labels])
        return self.labels.mark.entries - before.labels + postdated >= count

    def labels_between(self, before: Snapshot, now: int, *, verified: bool = False) -> int:
        """The number of labels that are known by `now` and were not `before`. A repeat counts once.

        `verified` leaves out withdrawals, and payments that a history merely presumes genuine.
        """
        counted = pc.field("timestamp") <= pa.scalar(now, TIME)
        if verified:
            counted &= ~pc.field("presumed") & pc.field("is_fraud").is_valid()
        arrived = self.labels.read(_ID, until=now, entries=ALL[before.labels :])
        postdated = self.labels.read(_ID, before.at, now, ALL[: before.labels])
        ids = trimmed(pa.concat_tables([arrived, postdated])[0]).unique()
        query = f"""
            SELECT count(*) AS news FROM (
                SELECT 1 FROM labels GROUP BY trim(transaction_id), source, is_fraud
                HAVING NOT bool_or(entry < {before.labels:d} AND epoch_ms(timestamp) <= {before.at:d})
            )
        """
        labels = self._labels_for(ids, self.snapshot(now), 0).filter(counted)
        return int(self._answer(query, _DATED.empty_table(), labels).news[0])

    def without_payment(self, ids: list[str]) -> list[str]:
        """Those of these ids that belong to no payment in the ledger."""
        there = set(trimmed(self.find(ids, _ID)[0]).to_pylist())
        return [one for one in ids if one not in there]

    def label_matches(self) -> Matches:
        """Of all labels that have arrived, whatever their time."""
        ids = trimmed(self.labels.read(_ID)[0]).unique()
        matched = len(trimmed(self.find(ids, _ID)[0]).unique())
        return Matches(matched, len(ids) - matched)

    def hourly_routes(self, snapshot: Snapshot, since: int) -> pd.DataFrame:
        """The number of `decisions` for each `route` and `hour`."""
        return self.traffic.hourly(since, snapshot.at + clock.DAY, snapshot.rows)

    def latest_decisions(self, count: int) -> pd.DataFrame:
        """The rows that were decided last, in that order, with the policy's own action and reason."""
        end, columns = self.scored.mark.entries, pa.schema([ENTRY, _DATED.field("backfill")])
        for width in (2 * count, DECIDED_WITHIN):
            rows = self.scored.read(columns, entries=range(max(end - width, 0), end))
            if len(entries := np.sort(rows.filter(~pc.field("backfill"))[0])[-count:]) == count:
                break
        tables = (found.read(_DECIDED) for found in self.scored.locate(entries))
        latest = pa.concat_tables([_DECIDED.empty_table(), *tables]).sort_by(ENTRY.name)
        decisions: pd.DataFrame = without_rules(latest).to_pandas()
        return decisions

    def latest_entries(self, count: int) -> Ints:
        """The entries of the latest rows by date, in time order. After a backlog, others arrived last."""
        times, entries, plausible = np.empty(0, np.int64), np.empty(0, np.int64), clock.now() + clock.DAY
        for part in sorted(self.scored.parts(until=plausible), key=lambda part: -part.timestamp.high):
            if len(times) == count and part.timestamp.high < times[0]:
                break
            found = self.scored.within(part, ALL)
            kept = (more := found.numbers("timestamp")) <= plausible
            times, entries = np.append(more[kept], times), np.append(found.numbers(ENTRY.name)[kept], entries)
            latest = np.lexsort([entries, times])[-count:]
            times, entries = times[latest], entries[latest]
        return entries

    def entries_since(self, since: int) -> Ints:
        """The first entry of each payment dated from then on, in the order of their arrival."""
        rows = self.scored.read(_ID.append(ENTRY), since)
        rows = rows.set_column(0, "id", pc.utf8_trim_whitespace(rows[0]))
        return np.sort(rows.group_by("id").aggregate([("entry", "min")])["entry_min"])

    def holds(self, ids: Texts, times: Ints, cards: Texts | None = None) -> Bools:
        """Which of these payments it has, under the same id and at the same time.

        But not those whose card has another token in `cards`: under a new key, no profile knows it.
        """
        columns = pa.schema([*_ID, ("timestamp", TIME), ("card_id", pa.string())])
        since, until = times.min(initial=clock.LATEST), times.max(initial=0)
        there = self.find(pa.array(ids, pa.string()), columns, since=since, until=until)
        own, stored = [ids, times], [np.asarray(trimmed(there[0]), object), numbers(there[1])]
        if cards is None:
            return _are_among(own, stored)
        tokens, stored_tokens = _tokens_in(pa.array(cards, pa.string())), _tokens_in(there["card_id"])
        has_no_token = _are_among(own, stored) & (tokens == "")
        has_no_token |= _are_among(own, [column[stored_tokens == ""] for column in stored])
        known: Bools = has_no_token | _are_among([*own, tokens], [*stored, stored_tokens])
        return known

    def _sampled(
        self, source: str, columns: pa.Schema, snapshot: Snapshot, since: int, most: int | None
    ) -> pd.DataFrame:
        every = max(self.scored.count(since, snapshot.at, ALL[: snapshot.rows]) / most, 1.0) if most else 1.0
        rows, undrawn = self._payments(columns, snapshot, since, snapshot.at, 1 / every)
        facts = self._query(f"SELECT * FROM {source} ORDER BY time, entry", rows, snapshot, since)
        is_whole = (facts.label == 1) | facts.reviewed
        facts["stands_for"] = np.where(is_whole, 1.0, every)
        if (accused_wrongly := ~is_whole & facts.entry.isin(undrawn)).any():
            return facts[~accused_wrongly].reset_index(drop=True)
        return facts

    def _payments(
        self, columns: pa.Schema, snapshot: Snapshot, since: int, until: int, share: float
    ) -> tuple[pa.Table, Ints]:
        """As `Sample.draw`."""
        if share == 1:
            return self.scored.read(columns, since, until, ALL[: snapshot.rows]), np.empty(0, np.int64)
        accused = sample.accused_in(self.labels, since - clock.DAY, ALL[: snapshot.labels])
        return self.sample.draw(columns, share, accused, since, until, snapshot.rows)

    def _labelled(self, snapshot: Snapshot, since: int, until: int) -> pa.Table:
        """All payments while they are few, and else the notable ones."""
        share = 0 if self._are_many(snapshot, since, until) else 1
        return self._payments(_DATED, snapshot, since, until, share)[0]

    def _are_many(self, snapshot: Snapshot, since: int, until: int) -> bool:
        return self.scored.count(since, until, ALL[: snapshot.rows]) > sample.FEWEST_ROWS

    def _labels_for(self, ids: pa.Array, snapshot: Snapshot, since: int) -> pa.Table:
        """And perhaps others. For many ids, without those that came, and are dated, a day before `since`."""
        if len(ids) <= FEW_IDS:
            return self.find_labels(ids)
        chosen, waiting = [NUMBERED_LABELS.empty_table()], []
        for rows in self.labels.pieces(
            NUMBERED_LABELS, since - clock.DAY, snapshot.at, ALL[: snapshot.labels]
        ):
            waiting.append(rows)
            if sum(map(len, waiting)) >= LABELS_AT_ONCE:
                some, waiting = pa.concat_tables(waiting), []
                chosen.append(some.filter(pc.is_in(trimmed(some["transaction_id"]), ids)))
        return pa.concat_tables([*chosen, *waiting])

    def _query(
        self, query: str, rows: pa.Table, snapshot: Snapshot, since: int, closing: int = clock.LATEST
    ) -> pd.DataFrame:
        labels = self._labels_for(trimmed(rows["transaction_id"]), snapshot, since)
        return self._answer(
            query, rows, labels, at=snapshot.at, labels_heard=snapshot.labels, closing=closing
        )

    def _answer(self, query: str, rows: pa.Table, labels: pa.Table, **variables: int) -> pd.DataFrame:
        def answer(database: DuckDBPyConnection) -> pd.DataFrame:
            database.register("scored", conformed(rows, _OF_ENDINGS))
            database.register("labels", labels)
            try:
                sql.create_views(database, **variables)
                return database.execute(query).df()
            finally:
                database.unregister("scored").unregister("labels")

        if len(rows) + len(labels) <= FEW_ROWS:
            return sql.run_small(answer)
        is_on_disk = isinstance(self.folder, Path) and self.folder.is_dir()
        return sql.run(answer, Path(str(self.folder)) if is_on_disk else None)


def texts(column: pd.Series) -> Texts:
    """A column of a query's result, with None for its gaps."""
    values: Texts = pa.array(column, pa.string()).to_numpy(zero_copy_only=False)
    return values


def _are_among(rows: list[np.ndarray], others: list[np.ndarray]) -> Bools:
    """Both are given column by column."""
    return np.asarray(pd.MultiIndex.from_arrays(rows).isin(pd.MultiIndex.from_arrays(others)))


def _tokens_in(cards: pa.Array | pa.ChunkedArray) -> Texts:
    """Empty where a card is no token."""
    tokens = pc.if_else(pc.match_substring_regex(cards, TOKEN.pattern), cards, "").fill_null("")
    return np.asarray(tokens, object)
