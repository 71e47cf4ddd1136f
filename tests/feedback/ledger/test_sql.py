import numpy as np
import pytest

from dubio.clock import DAY
from dubio.errors import OutageError
from dubio.feedback.ledger import sql
from tests.feedback.ledgers import label_rows, scored_rows

MB = 10**6
ROWS = 50_000


@pytest.fixture
def filled(ledger):
    ledger.scored.append(scored_rows(np.arange(ROWS), 1), {}, 9 * DAY)
    ledger.labels.append(label_rows(np.arange(50), 2), {}, 0)
    return ledger


@pytest.mark.parametrize(("memory", "cores"), [(64_000 * MB, 96), (800 * MB, 64), (16_000 * MB, 2)])
def test_each_thread_has_the_125_mb_that_duckdb_asks_for(monkeypatch, memory, cores):
    monkeypatch.setattr(sql, "_machine", lambda: sql.Resources(memory, cores))
    query = "SELECT parse_formatted_bytes(current_setting('memory_limit')), current_setting('threads')"
    limit, threads = sql.run(lambda database: database.execute(query).fetchone())
    assert threads <= cores
    assert 125 * MB * threads <= limit <= memory / 2


def test_a_query_that_runs_out_of_memory_is_answered_with_more(filled, monkeypatch, caplog):
    monkeypatch.setattr(sql, "MEMORY", MB)
    facts = filled.facts(filled.snapshot())
    assert (len(facts), facts.label.sum()) == (ROWS, 50)
    assert "does not fit in 1 MB" in caplog.text


def test_a_machine_that_is_too_small_is_an_outage_which_a_service_waits_out(filled, monkeypatch):
    monkeypatch.setattr(sql, "_machine", lambda: sql.Resources(2 * MB, 2))
    with pytest.raises(OutageError, match="needs more memory"):
        filled.facts(filled.snapshot())
    assert not list(filled.folder.glob("spill-*"))
