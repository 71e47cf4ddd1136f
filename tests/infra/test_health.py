from types import SimpleNamespace

import pytest

from dubio.errors import OutageError, ServiceError
from dubio.infra import health


@pytest.fixture(autouse=True)
def own_reports(monkeypatch):
    monkeypatch.setattr(health, "_reports", {})
    monkeypatch.setattr(health.random, "uniform", lambda *_: 1)


def test_pauses_grow_during_an_outage_and_start_short_in_the_next():
    script, pauses = iter([False] * 6 + [True, False]), []

    def attempt():
        if (worked := next(script, None)) is None:
            assert health.obstacles() == {"ledger": "The disk is full."}
            raise ServiceError("No waiting helps.")
        if worked:
            health.working("ledger")
        raise OutageError("The disk is full.")

    with pytest.raises(ServiceError, match="No waiting helps"):
        health.persevere("ledger", attempt, SimpleNamespace(is_set=lambda: False, wait=pauses.append))
    assert pauses == [0.25, 0.5, 1, 2, 4, 4, 0.25, 0.5]


def test_only_a_part_that_falls_silent_is_stuck(monkeypatch):
    monkeypatch.setattr(health, "time", SimpleNamespace(monotonic=lambda: 0))
    for part in ("cases", "ledger", "model"):
        health.working(part)
    health.finished("model")
    health.time.monotonic = lambda: health.STUCK_AFTER + 1
    health.waiting("ledger", "The disk is full.")
    assert (list(health.stuck()), list(health.obstacles())) == (["cases"], ["ledger"])
