"""Moving a SQLite database to PostgreSQL: every row, in one transaction, and checked before it commits."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from hashlib import sha256
from typing import Any

from sqlalchemy import Connection, Row, Table, delete, func, insert, select, text
from sqlalchemy.exc import DBAPIError

from ....errors import InputError, ServiceError
from ....files import write_whole
from ....infra.settings import Settings
from .database import Database, cause, move_marker, sqlite_file
from .tables import desk, lists, metadata

AT_ONCE = 1000


def move_to_postgresql(settings: Settings) -> dict[str, int]:
    """Copy the home's SQLite file to the database of the settings, and retire it. Gives each table's rows."""
    if not settings.database:
        raise InputError("Name the PostgreSQL database to move to in DUBIO_DATABASE or --database.")
    if not (file := sqlite_file(settings)).exists():
        raise InputError(f"There is no {file} to move. Give the services' --home and --prefix.")
    with (
        closing(Database(replace(settings, database="", database_password_file=None))) as old,
        _alone(old) as source,
        closing(Database(settings)) as new,
    ):
        try:
            with new.writing() as turn:
                _require_unused(turn.sql, new.name)
                for table in (desk, lists):
                    turn.sql.execute(delete(table))
                counts = {table.name: _copy(table, source, turn.sql) for table in metadata.sorted_tables}
                # Before the commit: after a crash there may be no database in use, but never two.
                write_whole(move_marker(file), f"Moved to {new.name}\n".encode())
        except DBAPIError as error:
            doubt = f" Unless it now holds the rows, delete {move_marker(file)}." * move_marker(file).exists()
            raise ServiceError(f"The database {new.name} fails: {cause(error)}.{doubt}") from None
    return counts


@contextmanager
def _alone(database: Database) -> Iterator[Connection]:
    """SQLite gives this lock only while no other process has the file open, however idle."""
    with database.reading() as turn:
        try:
            for statement in (
                "PRAGMA busy_timeout = 0",
                "PRAGMA locking_mode = EXCLUSIVE",
                "BEGIN EXCLUSIVE",
            ):
                turn.sql.exec_driver_sql(statement)
        except DBAPIError:
            raise InputError(
                f"{database.name} is in use. Stop `dubio feedback`, `console` and `serve` first."
            ) from None
        yield turn.sql


def _require_unused(target: Connection, name: str) -> None:
    """A new database has one row in `desk`, and the list of fraud cards."""
    for table in metadata.sorted_tables:
        if target.execute(select(func.count()).select_from(table)).scalar_one() > (table in (desk, lists)):
            raise InputError(f'{name} already has rows in "{table.name}". Move to an empty database.')


def _copy(table: Table, source: Connection, target: Connection) -> int:
    count = total = 0
    for rows in _batches(table, source):
        target.execute(insert(table), [row._asdict() for row in rows])
        count, total = count + len(rows), total + _checksum(rows)
    if total != sum(map(_checksum, _batches(table, target))):
        raise ServiceError(f'PostgreSQL gives other rows back than "{table.name}" has. Nothing was moved.')
    if (serial := table.autoincrement_column) is not None:
        # SQLite remembers the highest number of some tables after its row has gone.
        given = source.scalar(
            text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name}
        )
        if highest := max(given or 0, source.scalar(select(func.max(serial))) or 0):
            target.execute(select(func.setval(func.pg_get_serial_sequence(table.name, serial.name), highest)))
    return count


def _batches(table: Table, sql: Connection) -> Iterator[Sequence[Row[Any]]]:
    return sql.execute(select(table).execution_options(yield_per=AT_ONCE)).partitions()


def _checksum(rows: Sequence[Row[Any]]) -> int:
    """A sum, for the two databases give their rows in different orders."""
    return sum(int.from_bytes(sha256(repr(tuple(row)).encode()).digest()) for row in rows)
