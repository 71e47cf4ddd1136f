from contextlib import closing
from dataclasses import replace

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy.exc import DBAPIError

from dubio.errors import DubioError, InputError
from dubio.feedback.review.auth import audit
from dubio.feedback.review.db.database import Database
from dubio.feedback.review.db.tables import metadata
from dubio.feedback.rules import versions
from dubio.infra.settings import Settings


def execute(turn, statement):
    turn.sql.exec_driver_sql(statement)


def test_the_migrations_make_the_tables_that_the_code_uses(office):
    assert office.do(lambda turn: compare_metadata(MigrationContext.configure(turn.sql), metadata)) == []


def test_a_database_of_the_first_format_gains_rules_and_lists(office):
    def start_again(turn):
        metadata.drop_all(turn.sql)
        execute(turn, "DELETE FROM alembic_version")
        if turn.sql.dialect.name == "postgresql":
            execute(turn, "DROP FUNCTION refuse")
        config = Config(attributes={"connection": turn.sql})
        config.set_main_option("script_location", "dubio.feedback.review.db:migrations")
        command.upgrade(config, "1")
        execute(turn, "INSERT INTO desk (prefix, open_cases) VALUES ('', 7)")

    office.do(start_again)
    with closing(Database(office.settings)) as upgraded, upgraded.reading() as turn:
        assert compare_metadata(MigrationContext.configure(turn.sql), metadata) == []
        assert turn.sql.exec_driver_sql("SELECT open_cases FROM desk").scalar() == 7
        assert [one.name for one in versions.definitions(turn)] == ["fraud-cards"]
        assert (versions.current(turn).number, versions.needs_approval(turn)) == (0, False)


@pytest.mark.parametrize("statement", ["UPDATE audit SET actor = 'nobody'", "DELETE FROM audit"])
def test_the_audit_trail_is_append_only(office, ana, statement):
    with pytest.raises(DBAPIError, match="append-only"):
        office.do(execute, statement)
    assert [entry.actor for entry in office.do(audit.latest, 10)] == ["test"]


def test_a_database_of_a_later_release_is_refused(office):
    office.do(execute, "UPDATE alembic_version SET version_num = '99'")
    with pytest.raises(InputError, match="later Dubio"):
        Database(office.settings)


@pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)
def test_two_deployments_cannot_share_a_database(office):
    with pytest.raises(InputError, match='serves the prefix "", not "staging'):
        Database(replace(office.settings, prefix="staging."))


@pytest.mark.parametrize("url", ["mysql://a:s3cret@/b", "s3cret", "postgres://a:s3cret@/b?host={}"])
def test_a_wrong_url_is_explained_without_its_password(url, tmp_path):
    with pytest.raises(DubioError, match="The database") as refusal:
        Database(Settings(database=url.format(tmp_path)))
    assert "s3cret" not in str(refusal.value)


def test_only_its_owner_can_read_the_file(tmp_path):
    Database(Settings(home=tmp_path)).close()
    assert (tmp_path / "cases.sqlite").stat().st_mode & 0o077 == 0
