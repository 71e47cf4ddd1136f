"""Opening and migrating the database, its transactions, and `dubio doctor`'s check of it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError
from filelock import FileLock
from sqlalchemy import URL, Connection, NullPool, create_engine, event, insert, make_url, select, update
from sqlalchemy.exc import ArgumentError, DBAPIError

from .... import clock
from ....errors import InputError, ServiceError
from ....infra.findings import Finding
from ....infra.secret_files import read_password
from ....infra.settings import Settings
from .tables import desk

PATIENCE = 30
"""Seconds to wait for another writer. PostgreSQL ends one that stalls for as long."""

_ON_CONNECTING = {
    "sqlite": [
        f"PRAGMA busy_timeout = {PATIENCE * 1000}",
        "PRAGMA journal_mode = WAL",
        "PRAGMA foreign_keys = ON",
    ],
    "postgresql": [f"SET idle_in_transaction_session_timeout = '{PATIENCE}s'"],
}
_BEFORE_MIGRATING = {
    "sqlite": "BEGIN IMMEDIATE",
    "postgresql": "SELECT pg_advisory_xact_lock(hashtext('dubio'))",
}

_VACUUM = {
    "sqlite": ["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"],
    "postgresql": [
        "VACUUM (FULL, ANALYZE) cases, claims, outbox, verdicts, audit, list_entries, card_blocks",
        "VACUUM (FULL, ANALYZE) rule_versions, rule_proposals",
    ],
}


@dataclass(frozen=True)
class Turn:
    """A database transaction, and the time at which it began."""

    sql: Connection
    now: int


class Database:
    """The case database, on SQLite or PostgreSQL. It is created or migrated on opening.

    Any number of threads and processes may use it.
    """

    def __init__(self, settings: Settings, now: Callable[[], int] = clock.now) -> None:
        self._now, url = now, _url(settings)
        self._dialect = url.get_backend_name()
        self.name = url.set(query={}).render_as_string(hide_password=True)
        file = Path(url.database or "") if self._dialect == "sqlite" else None
        if file:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch(0o600)
        self._engine = create_engine(url, hide_parameters=True, pool_pre_ping=not file)
        event.listen(self._engine, "connect", self._prepare)
        try:
            # SQLite does not wait for another process that is turning a new file to WAL.
            with FileLock(f"{file}.lock") if file else nullcontext(), self._engine.begin() as sql:
                self._migrate(sql, settings.prefix)
        except DBAPIError as error:
            raise ServiceError(f"The database {self.name} cannot be opened: {cause(error)}") from error

    @contextmanager
    def reading(self) -> Iterator[Turn]:
        with self._engine.connect() as sql:
            yield Turn(sql, self._now())

    @contextmanager
    def writing(self) -> Iterator[Turn]:
        """A write transaction. Writers are serialised, so reads stay true and ids rise in commit order."""
        with self._engine.begin() as sql:
            sql.execute(update(desk).values(open_cases=desk.c.open_cases))
            yield Turn(sql, self._now())

    def vacuum(self) -> None:
        """Rewrite the files, which otherwise still hold what has been overwritten."""
        with self._engine.connect().execution_options(isolation_level="AUTOCOMMIT") as sql:
            for statement in _VACUUM[self._dialect]:
                sql.exec_driver_sql(statement)

    def close(self) -> None:
        self._engine.dispose()

    def _prepare(self, connection: Any, _: object) -> None:
        for statement in _ON_CONNECTING[self._dialect]:
            connection.execute(statement)
        connection.commit()

    def _migrate(self, sql: Connection, prefix: str) -> None:
        sql.exec_driver_sql(_BEFORE_MIGRATING[self._dialect])
        config = Config(attributes={"connection": sql})
        config.set_main_option("script_location", f"{__package__}:migrations")
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise InputError(
                f"The database {self.name} is of a later Dubio, or of another program ({error}). "
                "Upgrade Dubio, or name another with DUBIO_DATABASE."
            ) from error
        if (owner := sql.scalar(select(desk.c.prefix))) is None:
            sql.execute(insert(desk).values(prefix=prefix, open_cases=0))
        elif owner != prefix:
            raise InputError(
                f'The database {self.name} serves the prefix "{owner}", not "{prefix}". Give each its own.'
            )


def cause(error: DBAPIError) -> str:
    """The first line of a database error. In later lines, PostgreSQL may quote a row."""
    return str(error.orig).partition("\n")[0]


def sqlite_file(settings: Settings) -> Path:
    return settings.home.absolute() / f"{settings.prefix}cases.sqlite"


def move_marker(file: Path) -> Path:
    """What `dubio move-database` leaves beside a SQLite file, so that no service goes on with it."""
    return file.with_suffix(".moved")


def _url(settings: Settings) -> URL:
    if not settings.database:
        if settings.database_password_file:
            raise InputError("--database-password-file is given, but no database. Name it in DUBIO_DATABASE.")
        if (marker := move_marker(file := sqlite_file(settings))).exists():
            raise InputError(
                f"{file} has been moved to PostgreSQL. Name that database in DUBIO_DATABASE. "
                f"To go back to the file as it was then, delete {marker}."
            )
        return URL.create("sqlite", database=str(file))
    try:
        url = make_url(settings.database)
    except (ArgumentError, ValueError):
        url = None
    if not url or url.get_backend_name() not in ("postgres", "postgresql"):
        raise InputError(
            "The database is not a URL like postgresql://USER:PASSWORD@HOST/NAME. Fix DUBIO_DATABASE or "
            "--database, or leave it out for SQLite."
        )
    if settings.database_password_file:
        password = read_password(settings.database_password_file, "--database-password-file")
        url = url.set(password=password).difference_update_query(["password"])
    return url.set(drivername="postgresql+psycopg", query={"connect_timeout": "10", **url.query})


def check_database(settings: Settings) -> list[Finding]:
    url = _url(settings)
    name = url.set(query={}).render_as_string(hide_password=True)
    if url.get_backend_name() == "sqlite" and not Path(url.database or "").exists():
        return [Finding("database", "skipped", f"There is no {url.database}. The feedback service makes it.")]
    try:
        with create_engine(url, poolclass=NullPool, hide_parameters=True).connect() as sql:
            fault = _fault(sql, settings.prefix)
    except DBAPIError as error:
        fault = f"cannot be read ({cause(error)}). Check DUBIO_DATABASE and --database-password-file."
    return [
        Finding("database", "failed" if fault else "ok", f"{name} {fault or 'answers, and can be used.'}")
    ]


def _fault(sql: Connection, prefix: str) -> str | None:
    is_postgresql = sql.dialect.name == "postgresql"
    if is_postgresql and sql.exec_driver_sql("SHOW transaction_read_only").scalar() == "on":
        return "is read-only, as a replica is. Name the primary in DUBIO_DATABASE."
    if not (revision := MigrationContext.configure(sql).get_current_revision()):
        may_create = "SELECT has_schema_privilege(current_schema(), 'CREATE')"
        if is_postgresql and not sql.exec_driver_sql(may_create).scalar():
            return "is empty, and this user may not make tables in it. Grant CREATE on the schema."
        return None
    migrations = ScriptDirectory(str(Path(__file__).with_name("migrations")))
    if revision not in {migration.revision for migration in migrations.walk_revisions()}:
        return "is of a later Dubio, or of another program. Upgrade Dubio, or name another."
    if (owner := sql.scalar(select(desk.c.prefix))) not in (None, prefix):
        return f'serves the prefix "{owner}", not "{prefix}". Give each its own.'
    return None
