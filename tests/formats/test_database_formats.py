"""The same promise for the database. Each sample is a dump of SQLite, as of 1 March 2026 at noon."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from dubio.feedback.review import queue, verdicts
from dubio.feedback.review.auth import accounts, audit, passwords
from dubio.feedback.review.errors import ConflictError
from dubio.infra.settings import Settings
from tests.feedback.review.reviews import Office


@pytest.mark.parametrize(
    "dump", sorted(Path(__file__).parent.glob("database-*.sql")), ids=lambda file: file.name
)
def test_a_stored_database_opens_whole_and_its_cases_can_be_settled(dump, tmp_path):
    with closing(sqlite3.connect(tmp_path / "cases.sqlite")) as connection:
        connection.executescript(dump.read_text())
    with closing(Office(Settings(home=tmp_path))) as office:
        office.time = 1772366400000
        trail = [entry.transaction_id for entry in office.do(audit.latest, 100)]
        assert trail == ["t-2", "t-3\0", "t-4", "t-1", "t-1", None, None, None]
        assert office.do(verdicts.latest, [1])[1].kind == "correction"
        waiting = office.do(queue.waiting, queue.Filters(search="t-"))
        assert [(case.transaction_id, case.claimed_by) for case in waiting] == [
            ("t-3\0", None),
            ("t-2", "ana"),
        ]

        passwords.sign_in(office, "ana", "a sample password", "here")
        office.decide(office.do(accounts.named, "ana"), 2, False)
        assert [(one["transaction_id"], one["route"]) for one in office.waiting("decisions")] == [
            ("t-1", "declined"),
            ("t-4", "approved"),
            ("t-2", "approved"),
        ]


def test_a_name_that_was_stored_in_lower_case_still_signs_in_and_is_still_taken(tmp_path):
    dump = Path(__file__).with_name("database-1.sql").read_text().replace("'ana'", "'jürgen weiss'")
    with closing(sqlite3.connect(tmp_path / "cases.sqlite")) as connection:
        connection.executescript(dump)
    with closing(Office(Settings(home=tmp_path))) as office:
        passwords.sign_in(office, "Jürgen Weiß", "a sample password", "here")
        with pytest.raises(ConflictError):
            office.hire("Jürgen Weiß")
