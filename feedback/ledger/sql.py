"""DuckDB, set up to run ledger.sql."""

import logging
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import local
from typing import NamedTuple, TypeVar

import duckdb

from ...clock import LATEST
from ...errors import OutageError

MEMORY = 10**9
"""Bytes that a query is given at first."""
MEMORY_PER_THREAD = 250 * 10**6
"""Twice the least that DuckDB asks for."""
NO_LIMIT = 2**62

_VIEWS = files(__package__).joinpath("ledger.sql").read_text()
_UNITS = "bytes", "KiB", "MiB", "GiB", "TiB", "PiB"
_T = TypeVar("_T")

_own = local()
_log = logging.getLogger(__name__)


class Resources(NamedTuple):
    """The bytes of memory and the threads that DuckDB may use for a query."""

    memory: int
    threads: int


def run(work: Callable[[duckdb.DuckDBPyConnection], _T], folder: Path | None = None) -> _T:
    """Do `work` on an empty database that spills into `folder`, and again if it runs out of memory."""
    for resources in attempts(_machine()):
        try:
            with (
                TemporaryDirectory(prefix="spill-", dir=folder) as spill,
                _connect(spill, resources) as database,
            ):
                return work(database)
        except duckdb.OutOfMemoryException as error:
            cause = str(error).partition("\n")[0]
            _log.warning(
                "A query does not fit in %d MB with %d threads.", resources.memory / 1e6, resources.threads
            )
    # DuckDB reports a full disk under its spilled data in the same way.
    raise OutageError(
        f"A query needs more memory than this machine can spare, or more disk in {Path(spill).parent} "
        f"({cause}). Give it more, or less to read with a shorter --retention or --last."
    )


def run_small(work: Callable[[duckdb.DuckDBPyConnection], _T]) -> _T:
    """Do `work` on this thread's own database, for a few rows take less time than making one does."""
    if not hasattr(_own, "database"):
        _own.database = _connect("", Resources(MEMORY, 1))
    return work(_own.database)


def attempts(machine: Resources) -> list[Resources]:
    """The resources to try a query with, in turn. The last is one thread and half of the machine's memory.

    >>> for one in attempts(Resources(memory=64 * 10**9, threads=96)): print(one)
    Resources(memory=1000000000, threads=4)
    Resources(memory=1000000000, threads=1)
    Resources(memory=32000000000, threads=1)
    """
    most = machine.memory // 2
    usual = min(MEMORY, most)
    threads = min(max(usual // MEMORY_PER_THREAD, 1), machine.threads)
    return list(dict.fromkeys([Resources(usual, threads), Resources(usual, 1), Resources(most, 1)]))


@cache
def _machine() -> Resources:
    """What DuckDB would take by itself, which heeds a container's limits."""
    query = "SELECT current_setting('memory_limit'), current_setting('threads')"
    with duckdb.connect() as database:
        ((memory, threads),) = database.execute(query).fetchall()
    number, unit = memory.split()
    return Resources(int(float(number) * 1024 ** _UNITS.index(unit)), threads)


def _connect(spill: str, resources: Resources) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(
        config={
            "temp_directory": spill,
            "memory_limit": f"{resources.memory}B",
            "threads": resources.threads,
            "autoinstall_known_extensions": False,
        }
    )
    database.execute("SET enable_progress_bar = false")  # it would go to standard output
    return database


def create_views(
    database: duckdb.DuckDBPyConnection,
    *,
    at: int = LATEST,
    labels_heard: int = NO_LIMIT,
    closing: int = LATEST,
) -> None:
    """Create the views of ledger.sql over the tables `scored` and `labels`. By default, all labels count.

    A label counts only if it is known `at` that time, is among the first `labels_heard`, and came within
    `closing` of the end of its payment's day.
    """
    variables = {"at": at, "labels_heard": labels_heard, "closing": closing}
    database.execute(
        ";".join(f'SET VARIABLE "{name}" = {int(value)}::BIGINT' for name, value in variables.items())
    )
    if database is not getattr(_own, "prepared", None):
        database.execute(_VIEWS)
    if database is getattr(_own, "database", None):
        _own.prepared = database
