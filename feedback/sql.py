"""DuckDB, set up to run ledger.sql."""

from importlib.resources import files

import duckdb

from ..stream.clock import LATEST

MEMORY = "1GB"
NO_LIMIT = 2**62

_VIEWS = files(__package__).joinpath("ledger.sql").read_text()


def connect(spill: str) -> duckdb.DuckDBPyConnection:
    """An empty database. What does not fit in `MEMORY` goes to the folder `spill`."""
    database = duckdb.connect(
        config={"temp_directory": spill, "memory_limit": MEMORY, "autoinstall_known_extensions": False}
    )
    database.execute("SET enable_progress_bar = false")  # it would go to standard output
    return database


def create_views(
    database: duckdb.DuckDBPyConnection,
    *,
    at: int = LATEST,
    rows: int = NO_LIMIT,
    labels: int = NO_LIMIT,
    since: int = 0,
    until: int = LATEST,
    closing: int = LATEST,
) -> None:
    """Over the tables `scored` and `labels`. By default, all that is in them counts.

    `at`, `rows` and `labels` are a snapshot's; `since` and `until` bound the payments' times; and a label
    counts only if it came within `closing` of the end of its payment's day.
    """
    variables = {"at": at, "rows": rows, "labels": labels, "since": since, "until": until, "closing": closing}
    for name, value in variables.items():
        database.execute(f'SET VARIABLE "{name}" = {int(value)}::BIGINT')
    database.execute(_VIEWS)
