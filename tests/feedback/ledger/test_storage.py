"""The ledger's Delta tables, in a folder and on S3, as Dubio and as another program read them."""

import datetime
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from deltalake import DeltaTable

from dubio.clock import DAY, LATEST
from dubio.errors import InputError, OutageError, ServiceError
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.ledger.storage import delta, parquet
from dubio.infra.objects import storage_options
from dubio.infra.settings import Settings
from tests.feedback.ledgers import label_rows, scored_rows

IDS = pa.schema({"transaction_id": pa.string()})


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.server)])
def place(request, tmp_path):
    settings = Settings(home=tmp_path)
    return (request.getfixturevalue("s3")(settings) if request.param == "s3" else settings).ledger


def outside(place, name="scored"):
    return DeltaTable(str(place / name), storage_options=storage_options(place))


def ids(ledger):
    return ledger.facts(ledger.snapshot(LATEST)).transaction_id.tolist()


def test_another_program_reads_the_rows_by_day_with_kafkas_offsets(place, monkeypatch):
    monkeypatch.setattr(parquet, "SMALL", 0)  # so that ranges are fetched
    ledger = Ledger(place)
    assert not ledger.exists
    ledger.scored.append(scored_rows(list("ab"), [1.5, 2.5], code=["x", None]), {0: 5, 1: 2}, DAY, "T")
    ledger.scored.append(scored_rows(["c"], 1.25, code=[7.0], Amount=[True]), {1: 3}, 2 * DAY, "T")
    ledger.scored.append(scored_rows([], []), {0: 6}, 3 * DAY, "T")

    rows = pa.Table.from_pylist(pa.table((table := outside(place)).scan()).to_pylist()).sort_by("entry")
    assert rows.select(["transaction_id", "code", "code~2", "amount", "Amount~2"]).to_pydict() == {
        "transaction_id": list("abc"),
        "code": ["x", None, None],
        "code~2": [None, None, 7],
        "amount": [10] * 3,
        "Amount~2": [None, None, True],
    }
    assert rows["day"].to_pylist() == [datetime.date(1970, 1, day) for day in (2, 3, 2)]
    assert table.metadata().partition_columns == ["day"]
    assert [table.transaction_version(f"dubio:T:{partition}") for partition in (0, 1)] == [6, 3]

    again = Ledger(place)
    assert (again.scored.mark.position, again.now, ids(again)) == (("T", {0: 6, 1: 3}), 3 * DAY, list("cab"))
    assert again.rows(np.arange(3), pa.schema({"code": pa.float64()}))["code"].to_pylist() == [None, None, 7]


def test_a_second_writer_is_stopped_before_it_doubles_a_row(place):
    first, second = Ledger(place), Ledger(place)
    first.scored.append(scored_rows(["a"], 1), {0: 1}, DAY)
    with first.writing(), second.writing():
        first.scored.append(scored_rows(list("bc"), 1), {0: 3}, DAY)
        with pytest.raises(ServiceError, match="Run only one"):
            second.scored.append(scored_rows(["b"], 1), {0: 2}, DAY)
        with pytest.raises(OutageError, match="changed by another"):
            second.scored.append(scored_rows(list("bc"), 1), {0: 3}, DAY)
    assert outside(place).count() == second.scored.mark.entries == 3


def test_a_commit_that_races_with_another_fails(place, monkeypatch):
    def overtaken(*arguments):
        monkeypatch.undo()
        Ledger(place).scored.append(scored_rows(list("bc"), 1), {0: 3}, DAY)
        return parquet.encoded(*arguments)

    (ledger := Ledger(place)).scored.append(scored_rows(["a"], 1), {0: 1}, DAY)
    monkeypatch.setattr(delta, "encoded", overtaken)
    with pytest.raises(ServiceError, match="Run only one"):
        ledger.scored.append(scored_rows(["b"], 1), {0: 2}, DAY)
    assert ids(ledger) == list("abc")


def test_files_stay_few_and_a_reader_keeps_its_version_while_they_are_merged(place):
    def write(numbers):
        for number in numbers:
            ledger.scored.append(scored_rows([number], 1), {0: number + 1}, DAY)
            ledger.tidy(0)

    ledger, reader = Ledger(place), Ledger(place)
    write(range(5))
    with reader.held():
        write(range(5, 40))
        assert ids(reader) == list("01234")
    assert len(ledger.scored.parts()) < 12
    assert ids(reader) == list(map(str, range(40)))


def test_replaced_files_and_old_versions_are_deleted_after_the_grace(ledger, monkeypatch):
    def files(pattern):
        return len(list(ledger.folder.glob(f"scored/{pattern}")))

    monkeypatch.setattr(delta, "GRACE", 1)
    ledger, idle = Ledger(ledger.folder), Ledger(ledger.folder)
    ledger.scored.append(scored_rows(["first"], 1), {}, DAY)
    assert ids(idle) == ["first"]
    for number in range(45):
        ledger.scored.append(scored_rows([number], 1), {}, DAY)
    ledger.scored.compact()
    assert files("day=*/*") == 47
    time.sleep(2.1)
    ledger.tidy(0)
    assert (files("day=*/*"), len(ids(idle))) == (1, 46)
    assert files("_delta_log/*") < 15


def test_readers_in_threads_see_whole_commits_while_the_writer_works(ledger):
    def read(_):
        with reader.held():
            return len(reader.scored.read(IDS)) - reader.scored.mark.entries

    ledger.scored.append(scored_rows([], []), {}, DAY)
    reader = Ledger(ledger.folder)
    with ThreadPoolExecutor(2) as threads:
        surpluses = threads.map(read, range(30))
        for number in range(9):
            ledger.scored.append(scored_rows([number] * 2, [1, 2]), {}, DAY)
            ledger.tidy(0)
    assert set(surpluses) == {0}


def test_a_commit_just_after_a_reader_opens_the_table_does_not_move_its_mark(ledger, monkeypatch):
    ledger.scored.append(scored_rows(["first"], 1), {}, DAY)
    reader = Ledger(ledger.folder)
    opened = reader.scored.storage._opened()
    ledger.scored.append(scored_rows(["second"], 1), {}, DAY)
    monkeypatch.setattr(reader.scored.storage, "_opened", lambda: opened)
    with reader.held():
        assert reader.scored.mark.entries == len(reader.scored.read(IDS)) == 1


def test_a_compaction_by_another_program_is_refused_until_it_is_undone(ledger):
    for name in "ab":
        ledger.labels.append(label_rows(name, 1), {0: ord(name)}, DAY)
    (table := outside(ledger.folder, "labels")).optimize.compact()
    with pytest.raises(InputError, match="RESTORE"):
        ledger.snapshot()
    table.restore(table.version() - 1)
    assert ledger.labels.mark.offsets == {0: ord("b")}
    assert ledger.find_labels(["b"])["entry"].to_pylist() == [1]


def test_no_id_is_in_the_log(ledger):
    ledger.scored.append(scored_rows(["the-payment"], 1, card_id=["the-card"]), {}, DAY)
    outside(ledger.folder).create_checkpoint()
    assert not any(b"the-" in file.read_bytes() for file in ledger.folder.glob("scored/_delta_log/*"))


@pytest.mark.parametrize("pattern", ["day=*/*", "_delta_log/*1.json"])
def test_what_is_damaged_is_named(ledger, pattern):
    ledger.scored.append(scored_rows(["a"], 1), {}, DAY)
    (path,) = ledger.folder.glob(f"scored/{pattern}")
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"scored\S* is damaged"):
        ids(Ledger(ledger.folder))
