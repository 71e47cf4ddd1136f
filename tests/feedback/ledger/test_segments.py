import shutil

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dubio.clock import DAY
from dubio.errors import InputError
from dubio.feedback.ledger.segments import SegmentedTable
from tests.feedback.ledgers import scored_rows


def fill(folder, appends, days_apart=0):
    journal = SegmentedTable(folder)
    for number in range(appends):
        day = number * days_apart
        journal.append(scored_rows([f"{number}a", f"{number}b"], day), {number % 2: number + 1}, day * DAY)
    return journal


def entries(folder):
    return pa.concat_tables(pq.read_table(part.path) for part in SegmentedTable(folder).parts())[
        "entry"
    ].to_pylist()


def test_a_new_process_finds_the_offsets_and_ignores_an_unfinished_file(tmp_path):
    fill(tmp_path, 3)
    (tmp_path / "000000000003-000000000003.partial").write_bytes(b"PAR1")
    assert SegmentedTable(tmp_path).mark.offsets == {0: 3, 1: 2}
    assert entries(tmp_path) == list(range(6))


def test_merging_keeps_every_row_once_even_if_it_is_cut_short(tmp_path):
    journal, before = fill(folder := tmp_path / "journal", 16), tmp_path / "before"
    mark = msgspec.structs.replace(journal.mark, days={0: 32})
    shutil.copytree(folder, before)
    journal.tidy(keep_from=0)
    assert (len(list(folder.iterdir())), entries(folder), journal.mark) == (1, list(range(32)), mark)

    shutil.copytree(before, folder, dirs_exist_ok=True)  # as if the small files had not been deleted
    assert entries(folder) == list(range(32))
    journal.tidy(keep_from=0)
    assert len(list(folder.iterdir())) == 1


def test_retention_deletes_old_files_but_never_the_offsets(tmp_path):
    journal = fill(tmp_path, 4, days_apart=10)
    journal.tidy(keep_from=15 * DAY)
    assert entries(tmp_path) == [4, 5, 6, 7]
    journal.tidy(keep_from=1000 * DAY)
    assert SegmentedTable(tmp_path).mark.offsets == {0: 3, 1: 4}


def test_a_damaged_file_is_named(tmp_path):
    path = fill(tmp_path, 1).parts()[0].path
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{path.name} is damaged"):
        SegmentedTable(tmp_path).parts()
