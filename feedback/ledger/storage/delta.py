"""A table of the ledger as a Delta Lake table, in a folder or on S3.

Dubio writes the Parquet files itself, and `deltalake` commits them. A commit holds the rows together with
Kafka's offsets, and succeeds only on the version that it was prepared from. So no crash loses a row or
doubles one, and neither does a second writer. A replaced file stays for `GRACE`, so readers need no lock.
"""

import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from threading import RLock, get_ident
from typing import Any, TypeVar
from uuid import uuid4

import msgspec
import pyarrow as pa
from deltalake import CommitProperties, DeltaTable, PostCommitHookProperties, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError, TableNotFoundError
from deltalake.transaction import AddAction, RemoveAction

from .... import clock
from ....errors import InputError, OutageError, ServiceError
from ....files import Location, require_format, write_whole
from ....infra.objects import S3Path, explained, storage_options
from .parquet import Footer, ParquetFile, encoded, storable, stored_names
from .parts import FORMAT, SPANNED, Batch, Mark, Part, Shape, Span, State, layout_of

GRACE = 15 * 60
"""Seconds for which replaced files and old versions are kept."""
REMEMBERED_FOOTERS = 96
READS_AT_ONCE = 16

_DAY = pa.field("day", pa.date32())
_MARK = "dubio"
_OWN_FILE = re.compile(r"(day=[\d-]+/)?[0-9a-f]{16}-[0-9a-f]{32}\.parquet")
_HOOKS = PostCommitHookProperties(cleanup_expired_logs=False)
_PATIENCE = {"max_retries": "3", "retry_timeout": "10s", "connect_timeout": "3s"}
_T = TypeVar("_T")
_R = TypeVar("_R")


@dataclass
class _Pin:
    state: State
    renew_at: float


class Delta:
    """A `Storage`. Any thread may use it. The table is made by its first commit."""

    def __init__(self, folder: Location, shape: Shape) -> None:
        self.folder, self.shape = folder.absolute(), shape
        self._lock, self._pins = RLock(), dict[int, _Pin]()
        self._table: DeltaTable | None = None
        self._state, self._written_at = State(), 0.0
        self._attempted = deque[Mark](maxlen=8)
        self._names: dict[str, list[str]] = {}
        """By layout, the names under which its columns are stored."""
        self._footer = lru_cache(REMEMBERED_FOOTERS)(Footer.of)
        self._vacuum_at = time.monotonic() + GRACE / 15

    def __str__(self) -> str:
        return str(self.folder)

    def state(self) -> State:
        if not (pin := self._pins.get(get_ident())):
            return self._latest()
        if time.monotonic() > pin.renew_at:
            pin.state, pin.renew_at = self._latest(), time.monotonic() + GRACE / 3
        return pin.state

    @contextmanager
    def pinned(self, *, to_write: bool) -> Iterator[None]:
        """A reader moves on to the latest version before the files of its own can be deleted."""
        if get_ident() in self._pins:
            yield
            return
        self._pins[get_ident()] = _Pin(
            self._latest(), float("inf") if to_write else time.monotonic() + GRACE / 3
        )
        try:
            yield
        finally:
            del self._pins[get_ident()]

    def commit(self, before: State, mark: Mark, added: Iterable[Batch], removed: Sequence[Part]) -> None:
        with self._lock:
            self._attempted.append(mark)
            try:
                with self._explained(writing=True):
                    self._commit(before, mark, added, removed)
            except CommitFailedError:
                # A commit of its own that got no answer may have arrived after all.
                if self._latest().mark in (before.mark, *self._attempted):
                    raise OutageError(f"{self.folder} was changed by another program.") from None
                raise ServiceError(f"Another `dubio feedback` writes {self.folder}. Run only one.") from None
            if pin := self._pins.get(get_ident()):
                pin.state = self._state

    def open(self, part: Part) -> ParquetFile:
        file = self.folder / part.path
        return ParquetFile(file, part.size, self._footer(file, part.size, self.shape.order))

    def each(self, read: Callable[[_T], _R], items: Iterable[_T]) -> Iterator[_R]:
        if isinstance(self.folder, Path):
            yield from map(read, items)
            return
        with ThreadPoolExecutor(READS_AT_ONCE, "ledger") as threads:
            yield from threads.map(read, items)

    def vacuum(self, *, at_once: bool = False) -> None:
        if not at_once and time.monotonic() < self._vacuum_at:
            return
        self._vacuum_at = time.monotonic() + GRACE / 15
        with self._lock:
            state = self._latest()
            if not (table := self._table):
                return
            with self._explained(writing=True):
                unused = table.vacuum(0 if at_once else None, enforce_retention_duration=False, full=True)
                table.cleanup_metadata()
            if at_once and unused:  # so that no other writer can go on to commit one of these
                self.commit(state, state.mark, (), ())
        for file in (self.folder / path for path in unused if _OWN_FILE.fullmatch(path)):
            file.unlink(missing_ok=True)
            if isinstance(file, Path) and self.shape.by_day:
                with suppress(OSError):
                    file.parent.rmdir()

    def _latest(self) -> State:
        with self._lock, self._explained(writing=False):
            version = self._state.version
            if self._table and self._time_of(version) == self._written_at:
                if self._time_of(version + 1) is None:
                    return self._state
                self._table.update_incremental()
            else:  # its version is so old that the log has forgotten it, or the table has been replaced
                self._table, self._state, self._names = self._opened(), State(), {}
            if self._table:
                self._note(State(self._table.version(), self._mark_in(self._table), _parts_of(self._table)))
            return self._state

    def _opened(self) -> DeltaTable | None:
        with suppress(TableNotFoundError):
            return DeltaTable(str(self.folder), storage_options=self._options())
        return None

    def _mark_in(self, table: DeltaTable) -> Mark:
        if not (stated := next((one[_MARK] for one in self._commits(table.version()) if _MARK in one), None)):
            raise InputError(f"{self.folder} is no table of Dubio's, or another program has rewritten it.")
        require_format(self.folder, stated["format"], FORMAT)
        return msgspec.convert(stated, Mark, str_keys=True)

    def _commits(self, latest: int) -> Iterator[dict[str, Any]]:
        """Backwards from a version. `DeltaTable.history` would start with any that were made since."""
        with suppress(FileNotFoundError):
            for version in range(latest, -1, -1):
                actions = map(msgspec.json.decode, self._log_file(version).read_bytes().splitlines())
                yield next((one["commitInfo"] for one in actions if "commitInfo" in one), {})

    def _note(self, state: State) -> None:
        self._state, self._written_at = state, self._time_of(state.version) or 0

    def _log_file(self, version: int) -> Location:
        return self.folder / "_delta_log" / f"{version:020}.json"

    def _time_of(self, version: int) -> float | None:
        with suppress(FileNotFoundError):
            return self._log_file(version).stat().st_mtime
        return None

    def _commit(self, before: State, mark: Mark, added: Iterable[Batch], removed: Sequence[Part]) -> None:
        if self._latest().version != before.version:
            raise CommitFailedError
        parts = [self._write(batch, before.mark) for batch in added]
        table = self._table or self._create(pa.schema({}))
        now, changes = clock.now(), sum(p.rows for p in parts) != sum(p.rows for p in removed)
        changes |= mark != before.mark
        actions: list[AddAction | RemoveAction] = [
            AddAction(p.path, p.size, _partition(p), now, changes, self._statistics(p)) for p in parts
        ]
        actions += [RemoveAction(p.path, changes, now, p.size, _partition(p)) for p in removed]
        table.create_write_transaction(
            actions,
            "append",
            table.schema(),
            table.metadata().partition_columns,
            commit_properties=_properties(mark),
            post_commithook_properties=_HOOKS,
        )
        # Only up to its own commit: the next must fail if another writer has followed at once.
        version = table.version() + 1
        self._make_durable(version)
        table.load_as_version(version)
        self._note(before.after(version, mark, parts, removed))

    def _write(self, batch: Batch, mark: Mark) -> Part:
        schema = storable(batch.rows.schema)
        if (layout := layout_of(schema)) not in self._names:
            self._names[layout] = self._add_columns(schema, mark)
        content = encoded(batch.rows.cast(schema), self._names[layout], self.shape)
        folder = "" if batch.day is None else f"day={_date(batch.day)}/"
        write_whole(self.folder / (path := f"{folder}{layout}-{uuid4().hex}.parquet"), content)
        return batch.described(path, len(content))

    def _add_columns(self, schema: pa.Schema, mark: Mark) -> list[str]:
        known = storable(pa.schema(self._table.schema().to_arrow())) if self._table else self._own_columns()
        names = stored_names(schema, known)
        new = pa.schema((n, one.type) for n, one in zip(names, schema, strict=True) if n not in known.names)
        if not self._table:
            self._create(new)
        elif len(new):
            self._table.alter.add_columns(
                Schema.from_arrow(new).fields,
                commit_properties=_properties(mark),
                post_commithook_properties=_HOOKS,
            )
            self._make_durable(self._table.version())
        return names

    def _own_columns(self) -> pa.Schema:
        return pa.schema([*storable(self.shape.columns), *[_DAY] * self.shape.by_day])

    def _create(self, more: pa.Schema) -> DeltaTable:
        self._table = DeltaTable.create(
            str(self.folder),
            pa.schema([*self._own_columns(), *more]),
            partition_by=_DAY.name if self.shape.by_day else None,
            configuration={
                "delta.dataSkippingStatsColumns": ",".join(self._spanned()),
                "delta.checkpointInterval": "20",
                "delta.logRetentionDuration": f"interval {GRACE} seconds",
                "delta.deletedFileRetentionDuration": f"interval {GRACE} seconds",
            },
            storage_options=self._options(),
            commit_properties=_properties(Mark()),
        )
        if self._table.version():
            raise CommitFailedError
        self._make_durable(0)
        return self._table

    def _make_durable(self, version: int) -> None:
        if isinstance(file := self._log_file(version), Path):
            with file.open("rb") as opened:
                os.fsync(opened.fileno())

    def _spanned(self) -> list[str]:
        return [name for name in SPANNED if name in self.shape.columns.names]

    def _statistics(self, part: Part) -> str:
        spans = {name: getattr(part, name) for name in self._spanned()}
        if "timestamp" in spans:
            spans["timestamp"] = [clock.stamp(time) for time in part.timestamp]
        lows, highs = ({name: span[end] for name, span in spans.items()} for end in (0, 1))
        stated = {"minValues": lows, "maxValues": highs, "nullCount": dict.fromkeys(spans, 0)}
        return msgspec.json.encode({"numRecords": part.rows} | stated).decode()

    def _options(self) -> dict[str, str] | None:
        return (options := storage_options(self.folder)) and options | _PATIENCE

    @contextmanager
    def _explained(self, *, writing: bool) -> Iterator[None]:
        """After any failure, the table is read anew."""
        try:
            yield
        except (DeltaError, OSError) as error:
            self._table = None
            if isinstance(error, CommitFailedError) or getattr(error, "errno", None):
                raise
            if isinstance(self.folder, S3Path):
                raise explained(self.folder, error) from None
            cause = " ".join(str(error).split())
            if writing:
                raise OutageError(f"{self.folder} cannot be written: {cause}") from error
            raise InputError(
                f"The log of {self.folder} is damaged ({cause}). Restore it from a copy."
            ) from error
        except BaseException:
            self._table = None
            raise


def _properties(mark: Mark) -> CommitProperties:
    offsets = [Transaction(f"dubio:{mark.topic_id}:{p}", offset) for p, offset in mark.offsets.items()]
    stated = {_MARK: msgspec.to_builtins(mark, str_keys=True)}
    return CommitProperties(stated, max_commit_retries=0, app_transactions=offsets)


def _date(day: int) -> str:
    return clock.stamp(day * clock.DAY)[:10]


def _partition(part: Part) -> dict[str, str | None]:
    return {} if part.day is None else {_DAY.name: _date(part.day)}


def _parts_of(table: DeltaTable) -> list[Part]:
    if not len(files := pa.table(table.get_add_actions(flatten=True))):
        return []

    def spans(name: str, unit: int = 1) -> list[Span]:
        if f"min.{name}" not in files.column_names:
            return [Span()] * len(files)
        ends = (files[f"{end}.{name}"].cast(pa.int64()).to_numpy() // unit for end in ("min", "max"))
        return list(map(Span, *(one.tolist() for one in ends)))

    is_by_day = "partition.day" in files.column_names
    days = files["partition.day"].cast(pa.int32()).to_pylist() if is_by_day else [None] * len(files)
    paths, rows, sizes = (files[name].to_pylist() for name in ("path", "num_records", "size_bytes"))
    if foreign := next((path for path in paths if not _OWN_FILE.fullmatch(path)), None):
        raise InputError(
            f"Another program has written {foreign} into {table.table_uri}, which only Dubio may change. "
            "Undo that with Delta Lake's RESTORE, or restore the ledger from a copy."
        )
    parts = map(Part, paths, days, rows, sizes, spans("entry"), spans("timestamp", 1000), spans("key"))
    return sorted(parts, key=lambda part: part.entry)
