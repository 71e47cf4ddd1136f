import numpy as np
import pyarrow as pa

from dubio.feedback.ledger import index, segments
from dubio.feedback.ledger.index import IdIndex
from dubio.feedback.ledger.segments import SegmentedTable
from tests.feedback.ledgers import scored_rows

COLUMNS = pa.schema({"transaction_id": pa.string(), "entry": pa.int64(), "absent": pa.float32()})


def test_rows_are_found_in_any_row_group_while_files_are_merged(tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "ROW_GROUP", 7)
    writer, search = SegmentedTable(tmp_path), IdIndex(SegmentedTable(tmp_path), "transaction_id")
    for start in range(0, 160, 10):
        writer.append(scored_rows(np.arange(start, start + 10) % 100, 1), {}, 0)
    search.prepare()

    read = index._read
    monkeypatch.setattr(index, "_read", lambda *arguments: writer.tidy(0) or read(*arguments))
    found = search.find(["7", "99", "nobody"], COLUMNS)
    assert found.to_pydict() == {
        "transaction_id": ["7", "99", "7"],
        "entry": [7, 99, 107],
        "absent": [None] * 3,
    }
    assert len(writer.parts()) == 1


def test_ids_with_the_same_hash_are_told_apart(tmp_path, monkeypatch):
    monkeypatch.setattr(index, "_hashed", lambda ids: np.zeros(len(ids), np.uint32))
    SegmentedTable(tmp_path).append(scored_rows(["a", "b"], 1), {}, 0)
    assert IdIndex(SegmentedTable(tmp_path), "transaction_id").find(["b"], COLUMNS)["entry"].to_pylist() == [
        1
    ]
