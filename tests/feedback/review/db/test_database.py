from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import DBAPIError

from dubio.errors import DubioError, InputError
from dubio.feedback.review.auth import audit
from dubio.feedback.review.db.database import Database
from dubio.feedback.review.db.tables import metadata
from dubio.infra.settings import Settings


def execute(turn, statement):
    turn.sql.exec_driver_sql(statement)


def test_the_migrations_make_the_tables_that_the_code_uses(office):
    assert office.do(lambda turn: compare_metadata(MigrationContext.configure(turn.sql), metadata)) == []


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
