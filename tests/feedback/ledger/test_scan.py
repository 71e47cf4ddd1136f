"""Scanning the ledger while it is written."""

from dubio.feedback.ledger import scan
from tests.feedback.ledgers import scored_rows


def test_a_scan_gives_each_row_of_its_snapshot_once_though_files_are_merged_under_it(ledger, monkeypatch):
    monkeypatch.setattr(scan, "MOST_FILES", 2)
    for file in range(15):
        ledger.scored.append(scored_rows(range(3 * file, 3 * file + 3), 1), {}, 0)
    chunks = ledger.scan(ledger.snapshot())
    first = next(chunks)

    ledger.scored.append(scored_rows([45], 1), {}, 0)
    ledger.tidy(0)
    assert len(ledger.scored.parts()) == 1
    rows = [
        (int(id_.as_py()), entry)
        for one in (first, *chunks)
        for id_, entry in zip(one["transaction_id"], one.entries, strict=True)
    ]
    assert rows == [(row, row) for row in range(45)]
