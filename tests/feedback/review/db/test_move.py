import json
import sqlite3
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
from sqlalchemy import delete, func, select

from dubio.cli.app import main
from dubio.errors import InputError
from dubio.feedback.review.auth import accounts, passwords
from dubio.feedback.review.db import move
from dubio.feedback.review.db.tables import metadata, outbox
from dubio.feedback.rules import lists
from dubio.infra.settings import Settings
from dubio.stream.redaction.tokens import Tokens
from tests.deployment import server_flags
from tests.feedback.review.reviews import Office

pytestmark = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)

SAMPLE = Path(__file__).parents[3] / "formats" / "database-1.sql"


@pytest.fixture
def old(tmp_path):
    """The settings of a SQLite database of the first format."""
    with closing(sqlite3.connect(tmp_path / "cases.sqlite")) as connection:
        connection.executescript(SAMPLE.read_text())
    return Settings(home=tmp_path)


def contents(settings):
    with closing(Office(settings)) as office, office.reading() as turn:
        return {t.name: sorted(map(repr, turn.sql.execute(select(t)))) for t in metadata.sorted_tables}


def test_every_row_moves_and_work_goes_on_where_it_stopped(old, database_url, capsys):
    new = replace(old, database=database_url)
    with closing(Office(old)) as office:
        office.do(lists.add, office.hire("eva", "analyst"), "fraud-cards", ["a", "B"], Tokens(old), "why")
        sent = office.do(lambda turn: turn.sql.scalar(select(func.max(outbox.c.id))))
        office.do(lambda turn: turn.sql.execute(delete(outbox).where(outbox.c.id == sent)))
    before = contents(old)

    assert main(["move-database", *server_flags(new), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["rows"] == {name: len(rows) for name, rows in before.items()}
    assert contents(new) == before
    with closing(Office(new)) as office:
        passwords.sign_in(office, "ana", "a sample password", "here")
        office.decide(office.do(accounts.named, "ana"), case := office.open("t-5"), True)
        assert case == len(before["cases"]) + 1
        assert sent not in office.do(lambda turn: list(turn.sql.scalars(select(outbox.c.id))))
    with pytest.raises(InputError, match="has been moved"):
        Office(old)


def test_nothing_moves_from_a_file_in_use_or_into_a_database_in_use(old, database_url, capsys):
    new = replace(old, database=database_url)
    with closing(Office(old)):
        assert main(["move-database", *server_flags(new)]) == 2
    assert "is in use. Stop" in capsys.readouterr().err
    with closing(Office(new)) as office:
        office.hire("zoe")
    before = contents(old), contents(new)
    assert main(["move-database", *server_flags(new)]) == 2
    assert "already has rows" in capsys.readouterr().err
    assert (contents(old), contents(new)) == before


def test_a_move_that_is_interrupted_leaves_both_as_they_were(old, database_url, monkeypatch):
    def interrupted(table, *connections):
        if table is metadata.sorted_tables[-1]:
            raise KeyboardInterrupt
        return copy(table, *connections)

    new, copy = replace(old, database=database_url), move._copy
    before = contents(old), contents(new)
    monkeypatch.setattr(move, "_copy", interrupted)
    assert main(["move-database", *server_flags(new)]) == 130
    assert (contents(old), contents(new)) == before
