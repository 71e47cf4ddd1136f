from contextlib import closing
from dataclasses import replace

from dubio.feedback.review.db.database import Database, check_database
from dubio.infra.settings import Settings


def verdict(settings):
    (finding,) = check_database(settings)
    return f"{finding.status}: {finding.message}"


def test_doctor_tells_a_usable_database_from_one_that_the_services_would_refuse(database_url, tmp_path):
    settings = Settings(home=tmp_path, database=database_url)
    assert verdict(replace(settings, prefix="first.")).startswith("ok" if database_url else "skipped")
    assert not list(tmp_path.iterdir())
    with closing(Database(settings)) as database:  # which would refuse one that had been made for "first."
        assert verdict(settings).startswith("ok")
        with database.writing() as turn:
            turn.sql.exec_driver_sql("UPDATE desk SET prefix = 'eu.'")
        assert 'serves the prefix "eu."' in verdict(settings)
        with database.writing() as turn:
            turn.sql.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
        assert "later Dubio" in verdict(settings)
    if database_url:
        read_only = f"{database_url}&options=-cdefault_transaction_read_only%3Don"
        assert "is read-only" in verdict(replace(settings, database=read_only))
