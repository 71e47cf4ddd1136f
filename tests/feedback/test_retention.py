from dataclasses import replace
from threading import Event

import pytest
from sqlalchemy import select

from dubio.clock import DAY
from dubio.feedback import retention
from dubio.feedback.retention import Retention, sweep, unused_bundles
from dubio.feedback.retraining import registry as registries
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.review import cases
from dubio.feedback.review.auth import audit
from dubio.feedback.review.db import tables
from dubio.stream.rollout.announcements import Announcer


def test_a_case_goes_a_retention_after_its_last_verdict_and_its_audit_trail_stays(office, ana, monkeypatch):
    monkeypatch.setattr(retention, "AT_ONCE", 1)
    monkeypatch.setattr(retention, "BETWEEN_BATCHES", 0)
    ids = {name: office.open(name) for name in ("judged", "expired", "judged late", "open", "newest")}
    office.decide(ana, ids["judged"], True)
    office.do(cases.expire, [ids["expired"], ids["judged late"], ids["newest"]])
    office.time += 2 * DAY
    office.decide(ana, ids["judged late"], True)
    trail = office.do(audit.latest, 100)

    def left(after, kept):
        office.time += after
        sweep(office.settings, office, Retention(cases=kept, bundles=None), Event())
        return office.do(lambda turn: set(turn.sql.scalars(select(tables.cases.c.transaction_id))))

    assert left(8 * DAY, 10 * DAY) == left(1, None) == set(ids)
    assert left(0, 10 * DAY) == {"judged late", "open", "newest"}
    assert left(2 * DAY, 10 * DAY) == {"open", "newest"}
    assert office.do(audit.latest, 100) == trail
    assert office.open("next") == ids["newest"] + 1


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("on_s3", [False, True])
def test_only_a_bundle_that_nothing_needs_goes(served_office, bundle, s3, on_s3):
    office = served_office
    settings = s3(office.settings) if on_s3 else office.settings
    registry = Registry(settings.registry)
    names = ["first", "champion", "withdrawn", "never chosen", "of an open case", "announced", "offered"]
    versions = {
        name: registry.add(replace(bundle, origin=replace(bundle.origin, rows=number)))
        for number, name in enumerate(names)
    }
    for name in names[:3]:
        registry.promote(versions[name], "ana", "")
    registry.roll_back("ana", "")
    office.open("t", model_version=versions["of an open case"])
    Announcer(settings).bundle(registry.folder / versions["announced"], versions["announced"])
    Announcer(settings).offer(registry.folder / versions["offered"], versions["offered"])

    def gone(after):
        office.time += after
        sweep(settings, office, Retention(cases=None, bundles=10 * DAY), Event())
        return {name for name in names if not list((registry.folder / versions[name]).glob("*"))}

    assert gone(9 * DAY) == set()
    assert gone(2 * DAY) == {"withdrawn", "never chosen"}
    registry.roll_back("ana", "")
    assert registry.load(registry.read().champion).version == versions["first"]


def test_a_withdrawn_bundle_is_as_old_as_its_rollback(bundle, tmp_path):
    registry = Registry(tmp_path)
    registry.adopt(bundle, "")
    registry.promote(second := registry.add(replace(bundle, learner=None)), "ana", "")
    withdrawn_at = registry.read().events[-1].time + 500 * DAY
    rollback = registries.Event(kind="rolled-back", version=bundle.version, by="", why="", time=withdrawn_at)
    registry.settle(rollback, second, automatic=False)
    assert (unused_bundles(registry, withdrawn_at), unused_bundles(registry, withdrawn_at + 1)) == (
        [],
        [second],
    )
