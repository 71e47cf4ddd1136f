"""Scanning the ledger while it is written."""

import numpy as np

from dubio.feedback.ledger import scan
from dubio.feedback.ledger.ledger import Ledger
from tests.feedback.ledgers import scored_rows


def listed(chunks):
    return [
        (int(name.as_py()), entry, "x" in one)
        for one in chunks
        for name, entry in zip(one["transaction_id"], one.entries, strict=True)
    ]


def test_a_scan_gives_each_row_of_its_snapshot_once_though_files_are_deleted_under_it(ledger, monkeypatch):
    monkeypatch.setattr(scan, "MOST_ROWS", 7)
    for file in range(15):
        ledger.scored.append(scored_rows(range(3 * file, 3 * file + 3), 1), {}, 0)
    chunks = Ledger(ledger.folder).scan(ledger.snapshot())
    first = listed([next(chunks)])

    ledger.scored.append(scored_rows([45], 1), {}, 0)
    ledger.tidy(0)
    ledger.vacuum(at_once=True)
    assert len(list(ledger.folder.glob("scored/day=*/*"))) == 1
    assert first + listed(chunks) == [(row, row, False) for row in range(45)]


def test_a_scan_keeps_the_order_of_arrival_across_days_and_models(ledger, monkeypatch):
    monkeypatch.setattr(scan, "MOST_ROWS", 50)
    days = np.random.default_rng(0).integers(1, 4, (24, 5))
    for file, own in enumerate(days):
        more = {"x": np.ones(5)} if file % 3 == 0 else {}
        ledger.scored.append(scored_rows(range(5 * file, 5 * file + 5), own, **more), {}, 0)
    ledger.scored.compact(now=2**40)
    assert len(ledger.scored.parts()) == 3 * 2
    assert listed(ledger.scan(ledger.snapshot())) == [(row, row, row // 5 % 3 == 0) for row in range(120)]
