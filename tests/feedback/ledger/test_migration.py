"""Ledgers that the code of formats 1 and 2 wrote, with merged files, a crash in mid-merge and three models.

`tests/formats/ledger-N.tar.xz` holds each, and in `facts.json` what that code made of it.
"""

import itertools
import json
import tarfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from filelock import FileLock

from dubio.errors import InputError, ServiceError
from dubio.feedback.ledger import migration
from dubio.feedback.ledger.ledger import Ledger, Snapshot
from dubio.feedback.ledger.storage.delta import Delta


def unpacked(number, folder):
    with tarfile.open(Path(__file__).parents[2] / "formats" / f"ledger-{number}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return folder


def old_files(folder):
    return sorted(folder.glob("*/[0-9]*-*.parquet"))


def assert_whole(folder, files):
    ledger, expected = Ledger(folder), json.loads((folder / "facts.json").read_text())
    assert not old_files(folder)
    for name, mark in expected["marks"].items():
        table = getattr(ledger, name)
        assert [table.mark.entries, table.mark.now, list(map(list, table.mark.offsets.items()))] == mark
        assert sum(part.rows for part in table.parts()) == len(
            {entry for own, rows in files if own == name for entry in rows["entry"].to_pylist()}
        )
    for name, rows in files:
        if len(rows):
            entries = range(rows["entry"][0].as_py(), rows["entry"][-1].as_py() + 1)
            assert getattr(ledger, name).read(rows.schema, entries=entries).sort_by("entry").equals(rows)
    for snapshot, facts in expected["facts"]:
        found = ledger.facts(Snapshot(*snapshot))[list(facts)]
        facts["transaction_id"] = {row: name.strip() for row, name in facts["transaction_id"].items()}
        assert json.loads(found.to_json(orient="columns")) == facts


def contents(folder):
    return [(path.parent.name, pq.read_table(path).replace_schema_metadata()) for path in old_files(folder)]


@pytest.mark.parametrize("number", [1, 2])
def test_an_old_ledger_opens_whole_and_its_snapshots_mean_the_same(tmp_path, number):
    assert_whole(tmp_path, contents(unpacked(number, tmp_path)))


class Crash(BaseException):
    pass


def test_a_migration_that_is_interrupted_again_and_again_loses_and_doubles_nothing(tmp_path, monkeypatch):
    def crashing(step):
        def run(*arguments, **options):
            if next(steps) == 0:
                raise Crash
            return step(*arguments, **options)

        return run

    files, crashes = contents(unpacked(1, tmp_path)), 0
    monkeypatch.setattr(migration, "BYTES_AT_ONCE", 20_000)
    for owner, name in ((Path, "unlink"), (Delta, "_write"), (Delta, "_make_durable")):
        monkeypatch.setattr(owner, name, crashing(getattr(owner, name)))
    while old_files(tmp_path):
        steps = itertools.count(-crashes)  # each run may take one more step than the last
        try:
            Ledger(tmp_path)
        except Crash:
            crashes += 1
    monkeypatch.undo()
    assert crashes > 10
    assert_whole(tmp_path, files)


def test_a_ledger_is_left_alone_while_an_old_service_writes_it(tmp_path):
    before = old_files(unpacked(1, tmp_path))
    with FileLock(tmp_path / "writing.lock"), pytest.raises(ServiceError, match="Stop it"):
        Ledger(tmp_path)
    assert old_files(tmp_path) == before


def test_what_an_old_service_writes_after_the_migration_is_refused(tmp_path):
    Ledger(unpacked(1, tmp_path))
    with pytest.raises(InputError, match="after the ledger had been migrated"):
        Ledger(unpacked(1, tmp_path))


def test_a_damaged_file_stops_it_before_anything_is_changed(tmp_path):
    *_, path = before = old_files(unpacked(1, tmp_path))
    pq.write_table(pa.table({"a": [1]}), path)
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        Ledger(tmp_path)
    assert old_files(tmp_path) == before


def test_an_old_ledger_that_was_copied_to_s3_is_refused_and_left_whole(settings, s3, tmp_path):
    ledger, files = s3(settings).ledger, old_files(unpacked(1, tmp_path / "old"))
    for path in files:
        (ledger / path.parent.name / path.name).write_bytes(path.read_bytes())
    with pytest.raises(InputError, match="only in a folder"), Ledger(ledger).writing():
        pass
    assert len(list(ledger.glob("**/*"))) == len(files)
