"""Migrating a ledger of format 1 or 2, whose tables were folders of numbered Parquet files.

Rows keep their entries, so every stored snapshot still means the same. Old files are committed in their
order, and deleted only afterwards. Wherever that is interrupted, the next start goes on from there.
"""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import msgspec
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from filelock import FileLock, Timeout

from ...clock import DAY
from ...errors import InputError, ServiceError
from ...files import Location, require_format
from .storage.parts import Batch, Mark
from .table import Table

LAST_FORMAT = 2
BYTES_AT_ONCE = 2**26

_NAMES = "[0-9]*-[0-9]*.parquet"
_log = logging.getLogger(__name__)


class _Segment(NamedTuple):
    """An old file, which holds the appends from number `first` to `last`."""

    path: Path
    first: int
    last: int
    mark: Mark


def migrate(folder: Path, tables: Mapping[str, Table], alive: Callable[[], object]) -> None:
    """Do nothing if there is no old file. If another process is at it, wait for that."""
    if not any(any((folder / name).glob(_NAMES)) for name in tables):
        return
    with FileLock(folder / "migrating.lock"):
        segments = {name: list(map(_opened, (folder / name).glob(_NAMES))) for name in tables}
        if not any(segments.values()):
            return
        try:
            writing = FileLock(folder / "writing.lock").acquire(blocking=False)
        except Timeout:
            raise ServiceError(
                f"An earlier `dubio feedback` keeps {folder}. Stop it, and upgrade it."
            ) from None
        with writing:
            _log.warning("Migrating the ledger in %s to Delta Lake.", folder)
            for name, table in tables.items():
                _migrate(segments[name], table, alive)
            (folder / "reading.lock").unlink(missing_ok=True)


def require_migrated(folder: Location, tables: Iterable[str]) -> None:
    """On S3, there is no lock under which to migrate."""
    if old := next((path for name in tables for path in (folder / name).glob(_NAMES)), None):
        raise InputError(
            f"{old} is of an earlier Dubio, whose ledger can be converted only in a folder. Run `dubio "
            "feedback` once without --storage, and then replace the ledger on S3 with the converted one."
        )


def _migrate(segments: list[_Segment], table: Table, alive: Callable[[], object]) -> None:
    if segments and table.mark != Mark() and not table.mark.is_migrating:
        raise InputError(
            f"{segments[0].path} was written by an earlier Dubio after the ledger had been migrated. "
            "Stop that one, and move this folder's numbered files away. Their rows are read from Kafka again."
        )
    current: list[_Segment] = []
    for segment in sorted(segments, key=lambda one: (one.first, -one.last)):
        if not current or segment.first > current[-1].last:
            current.append(segment)
        else:  # a crash in mid-merge left it beside the file that replaces it
            segment.path.unlink()
    for some in _steps(current):
        before, mark = table.storage.state(), some[-1].mark
        if mark.entries >= before.mark.entries:
            table.storage.commit(before, mark, _batches(some, table, before.mark.entries), ())
        for segment in some:
            segment.path.unlink()
        table.compact(mark.now)
        alive()
    if (state := table.storage.state()).mark.is_migrating:
        table.storage.commit(state, msgspec.structs.replace(state.mark, is_migrating=False), (), ())


def _steps(segments: list[_Segment]) -> Iterator[list[_Segment]]:
    start = size = 0
    for end, segment in enumerate(segments, 1):
        size += segment.path.stat().st_size
        if size >= BYTES_AT_ONCE or end == len(segments):
            yield segments[start:end]
            start, size = end, 0


def _batches(segments: list[_Segment], table: Table, migrated: int) -> Iterator[Batch]:
    read = ((one.mark.now, pq.read_table(one.path).replace_schema_metadata()) for one in segments)
    filled = ((now, rows) for now, rows in read if len(rows))
    for (day, _), alike in groupby(filled, key=lambda pair: (pair[0] // DAY, pair[1].schema)):
        rows = pa.concat_tables(rows for _, rows in alike)
        yield from table.batches(rows.filter(pc.field("entry") >= migrated), day * DAY)


def _opened(path: Path) -> _Segment:
    try:
        first, last = map(int, path.stem.split("-"))
        mark = msgspec.json.decode((pq.read_schema(path).metadata or {})[b"dubio.ledger"], type=Mark)
    except (ValueError, KeyError, msgspec.DecodeError) as error:
        raise InputError(
            f"{path} is damaged, or is no file of the ledger. Restore it, or move it away."
        ) from error
    require_format(path, mark.format, LAST_FORMAT)
    return _Segment(path, first, last, msgspec.structs.replace(mark, format=Mark().format, is_migrating=True))
