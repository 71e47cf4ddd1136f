"""The ledger's tables: opening them, their upkeep, and finding their rows by entry or by id."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ... import clock
from ...arrays import Bools, Ints
from ...errors import InputError
from ...files import Location
from ...stream.batches import TIME
from ..labels.decoding import LABELS
from .derived import index, sample, traffic
from .derived.entity_index import EntityIndex
from .derived.index import Index, trimmed
from .derived.trailing import LABELS_BEHIND, ROWS_BEHIND, expire_rows, reset_if_ahead
from .entities import entities_of
from .migration import migrate, require_migrated
from .scan import Chunk, scan
from .sent_features import is_feature, read_rows, supplemented
from .storage.delta import Delta
from .storage.memory import InMemory
from .storage.parts import Shape, conformed, numbers
from .table import ENTRY, Found, Table

STRAY = 0.01
"""A day with less than this share of a usual day's payments had no traffic, only tests or wrong dates."""
SCATTERED = 256
"""Rows that lie in more row groups than this are first looked for in the sample."""

NUMBERED_LABELS = LABELS.append(ENTRY)
_DATED = Shape(pa.schema([ENTRY, ("timestamp", TIME)]), by_day=True)


@dataclass(frozen=True)
class Snapshot:
    """The ledger as of an event time, and as far as it had been written. Later arrivals do not change it."""

    at: int
    rows: int
    labels: int


NOTHING = Snapshot(0, 0, 0)


class Tables:
    """In a folder, on S3, or with None in memory. One of an earlier format is migrated on opening.

    `alive` is called between the steps of long work.
    """

    def __init__(self, folder: Location | None, alive: Callable[[], object] = lambda: None) -> None:
        self.folder, self._alive = folder, alive

        def table(name: str, shape: Shape, *, by_arrival: bool = False) -> Table:
            return Table(Delta(folder / name, shape) if folder else InMemory(shape), by_arrival=by_arrival)

        # A label may be dated too early, and must last as long as its payment.
        self.scored, self.labels = table("scored", _DATED), table("labels", _DATED, by_arrival=True)
        self.supplements = table("supplements", _DATED)
        """Features that a later backfill added to payments in `scored`."""
        ids = "transaction_id", "card_id"
        self.payment_index = Index(table("derived/payment_index", index.SHAPE), self.scored, ids, ROWS_BEHIND)
        self.label_index = Index(
            table("derived/label_index", index.SHAPE), self.labels, ids[:1], LABELS_BEHIND
        )
        self.entity_index = EntityIndex(table("derived/entity_index", index.SHAPE), self.scored)
        copies = table("derived/sample", sample.SHAPE)
        self.sample = sample.Sample(copies, self.scored, self.labels, self.payment_index)
        self.traffic = traffic.Traffic(table("derived/traffic", traffic.SHAPE), self.scored)
        self.accusations = table("derived/accusations", Shape(pa.schema([ENTRY])))
        """What `Accusations` last saved."""

        sources = {"scored": self.scored, "labels": self.labels, "supplements": self.supplements}
        derived = self.payment_index, self.label_index, self.entity_index, self.sample, self.traffic
        # The derived ones first, so that none is pinned at a later moment than its source.
        self._tables = [*(one.table for one in derived), self.accusations, *sources.values()]
        if isinstance(folder, Path):
            migrate(folder, sources, alive)

    @property
    def exists(self) -> bool:
        if isinstance(self.folder, Path):
            return self.folder.is_dir()
        return any(table.storage.state().version >= 0 for table in (self.scored, self.labels))

    @property
    def now(self) -> int:
        return self.scored.mark.now

    def snapshot(self, at: int | None = None) -> Snapshot:
        mark = self.scored.mark
        return Snapshot(mark.now if at is None else at, mark.entries, self.labels.mark.entries)

    def require(self) -> None:
        if not self.exists:
            raise InputError(
                f"There is no ledger in {self.folder}. Run `dubio feedback`, or check --home and --storage."
            )

    @contextmanager
    def held(self) -> Iterator[None]:
        """Show this thread one version of the ledger, for a few minutes at a time. It holds no writer up."""
        self.require()
        with self._pinned(to_write=False):
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """For the writer's thread. Its next commit to a table fails if another process has made one."""
        if self.folder and not isinstance(self.folder, Path):
            require_migrated(self.folder, ("scored", "labels", "supplements"))
        with self._pinned(to_write=True):
            reset_if_ahead(self.label_index.table, self.labels)
            derived = self.payment_index, self.entity_index, self.sample, self.traffic
            for table in (*(one.table for one in derived), self.accusations):
                reset_if_ahead(table, self.scored, self.labels)
            yield

    def retention_start(self, now: int, retention: int) -> int:
        """The time `retention` before `now`, where a day without traffic takes no time; 0 if there is none.

        So a clock that jumps ahead, as from an old backfill to today, ages the ledger by one day at most.
        """
        if now - self.scored.oldest < retention:
            return 0
        rows = self.rows_by_day(0, now)
        volumes = list(rows.values()) or [1]
        fewest = STRAY * np.quantile(volumes, 0.5, weights=volumes, method="inverted_cdf")
        remaining = retention
        for day in sorted((day for day, count in rows.items() if count >= fewest), reverse=True):
            start, end = day * clock.DAY, min((day + 1) * clock.DAY, now)
            if end - start >= remaining:
                return end - remaining
            remaining -= end - start
        return 0

    def rows_by_day(self, since: int, until: int) -> Counter[int]:
        rows = Counter[int]()
        for part in self.scored.parts(since, until):
            rows[part.day or 0] += part.rows
        return rows

    def tidy(self, keep_from: int) -> None:
        """Delete what lies before `keep_from`, merge small files, and bring the derived tables up."""
        if keep_from:
            self.scored.expire(keep_from)
            self.supplements.expire(keep_from)
            # A fraud that outlived its label would be taken for genuine.
            self.labels.expire(keep_from := min(keep_from, self.scored.oldest))
            expire_rows(self.sample.table, keep_from)
            expire_rows(self.traffic.table, keep_from)
            self.payment_index.expire()
            self.label_index.expire()
            self.entity_index.expire()
        if self.folder:  # nobody searches a ledger in memory
            for table in (self.scored, self.labels, self.supplements):
                table.compact(self.now)
            while self.entity_index.catch_up():
                self._alive()
            self.entity_index.compact()
        for derived in (self.payment_index, self.label_index, self.sample, self.traffic):
            while derived.catch_up():
                self._alive()
        self.payment_index.compact()
        self.vacuum()

    def vacuum(self, *, at_once: bool = False) -> None:
        for table in self._tables:
            table.storage.vacuum(at_once=at_once)

    def scan(self, snapshot: Snapshot, since: int = 0, until: int = clock.LATEST) -> Iterator[Chunk]:
        """All scored rows of these times, and some others."""
        return scan(self.scored, snapshot.rows, since, until)

    def rows(self, entries: Ints, columns: pa.Schema) -> pa.Table:
        """The scored rows of these entries that are still there, in this order, each with its `entry`.

        A feature is read from whatever was sent. Any other column is null in rows scored without it.
        """
        asked = columns = columns.append(ENTRY)
        if has_supplements := any(map(is_feature, columns)) and bool(self.supplements.parts()):
            columns = pa.unify_schemas(
                [columns, pa.schema({"transaction_id": pa.string(), "timestamp": TIME})]
            )
        tables = self.scored.storage.each(
            lambda found: read_rows(found.file, found.rows, columns), self._locate(entries)
        )
        table = pa.concat_tables([columns.empty_table(), *(conformed(one, columns) for one in tables)])
        if has_supplements:
            table = supplemented(table, self.supplements).select(asked.names)
        order = (found := numbers(table[ENTRY.name])).argsort(kind="stable")
        there = entries[sample.are_among(entries, found := found[order])]
        return table.take(order[found.searchsorted(there)])

    def entities(self, entries: Ints) -> dict[int, dict[str, str]]:
        """By entry, for those that are still there: the value of each entity that the payment names."""
        named: dict[int, dict[str, str]] = {}
        for found in self._locate(entries):
            fields = entities_of(found.file, found.rows).items()
            for row, entry in enumerate(found.numbers(ENTRY.name).tolist()):
                named[entry] = {field: names[at[row]] for field, (names, at) in fields if at[row] >= 0}
        return named

    def layouts(self, entries: Ints) -> list[tuple[pa.Schema, Bools]]:
        """The sets of columns that these rows were scored with, each with the rows that have it."""
        parts = self.scored.parts(entries=range(entries.min(), entries.max() + 1)) if len(entries) else []
        examples = {part.layout: part for part in parts}
        if len(examples) < 2:
            return [(self.scored.storage.open(part).schema, entries >= 0) for part in examples.values()]
        schemas, own = dict[str, pa.Schema](), dict[str, list[Ints]]()
        for found in self._locate(entries):
            schemas[found.part.layout] = found.file.schema
            own.setdefault(found.part.layout, []).append(found.numbers(ENTRY.name))
        return [(schema, np.isin(entries, np.concatenate(own[layout]))) for layout, schema in schemas.items()]

    def find(
        self,
        ids: pa.Array | Sequence[str],
        columns: pa.Schema,
        *,
        by: str = "transaction_id",
        since: int = 0,
        until: int = clock.LATEST,
    ) -> pa.Table:
        """The scored rows of these times that have one of these ids, or are of one of these cards.

        They are in their order of arrival, each with its `entry`. Spaces around an id do not count.
        """
        entries = self.payment_index.find(by, ids := trimmed(ids))
        if spans := [part.entry for part in self.scored.parts(since, until)]:
            entries = entries[(spans[0].low <= entries) & (entries <= max(span.high for span in spans))]
        columns = pa.schema(one for one in columns if one.name != ENTRY.name)
        read = pa.unify_schemas([columns, pa.schema({by: pa.string(), "timestamp": TIME})])
        tables = self.scored.storage.each(lambda found: found.read(read.append(ENTRY)), self._locate(entries))
        rows = pa.concat_tables([read.append(ENTRY).empty_table(), *tables])
        times, is_asked = numbers(rows["timestamp"]), np.asarray(pc.is_in(trimmed(rows[by]), ids))
        rows = rows.filter(is_asked & (since <= times) & (times <= until))
        return rows.select([*columns.names, ENTRY.name]).sort_by(ENTRY.name)

    def find_labels(self, ids: pa.Array | Sequence[str]) -> pa.Table:
        """All labels with one of these ids, in their order of arrival."""
        located = self.labels.locate(self.label_index.find("transaction_id", ids := trimmed(ids)))
        tables = self.labels.storage.each(lambda found: found.read(NUMBERED_LABELS), located)
        rows = pa.concat_tables([NUMBERED_LABELS.empty_table(), *tables])
        return rows.filter(pc.is_in(trimmed(rows["transaction_id"]), ids)).sort_by(ENTRY.name)

    def _locate(self, entries: Ints) -> Iterator[Found]:
        wanted = np.unique(entries).astype(np.int64)
        group = _DATED.row_group
        groups = np.count_nonzero(np.diff(wanted // group)) + 1
        if groups > SCATTERED and len(wanted) < 1.25 * sample.KEPT_SHARE * groups * group:
            unseen = np.ones(len(wanted), bool)
            for found in self.sample.locate(wanted):
                unseen[wanted.searchsorted(found.numbers(ENTRY.name))] = False
                yield found
            wanted = wanted[unseen]
        yield from self.scored.locate(wanted)

    @contextmanager
    def _pinned(self, *, to_write: bool) -> Iterator[None]:
        with ExitStack() as pins:
            for table in self._tables:
                pins.enter_context(table.storage.pinned(to_write=to_write))
            yield
