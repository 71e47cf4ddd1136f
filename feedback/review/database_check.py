"""Whether the feedback service and the console could use their database. Nothing is made or migrated."""

from pathlib import Path

from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, NullPool, create_engine, select
from sqlalchemy.exc import DBAPIError

from ...infra.findings import Finding
from ...infra.settings import Settings
from .database import _url, cause
from .tables import desk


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
