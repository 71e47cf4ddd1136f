from dataclasses import replace

import pytest

from dubio.clock import DAY
from dubio.errors import InputError
from dubio.feedback.ledger.ledger import Snapshot
from dubio.feedback.retraining.registry import Event, Record, Registry, Scores
from dubio.feedback.retraining.triggers import Triggers
from tests.feedback.ledgers import label_rows


@pytest.fixture
def registry(tmp_path, bundle):
    registry = Registry(tmp_path / "models")
    registry.adopt(bundle, "first")
    return registry


@pytest.fixture
def win(registry, bundle):
    """Record another winner against the champion, and return its event."""

    def win(automatic=True, opponent=None):
        other = replace(bundle, origin=replace(bundle.origin, rows=len(registry.read().events)))
        result = Event(kind="waiting", version=registry.add(other), by="feedback", why="better")
        return registry.settle(result, opponent or registry.read().champion, automatic)

    return win


def test_a_rollback_holds_until_it_is_lifted(registry, bundle, win):
    second, third = win(), win()
    assert registry.read().champion == third.version
    registry.roll_back("ana", "too many declines")
    assert (win().kind, registry.read().champion) == ("waiting", second.version)
    registry.roll_back("ana", "still")
    assert Registry(registry.folder).read().champion == bundle.version
    with pytest.raises(InputError, match="none to roll back to"):
        registry.roll_back("ana", "")
    registry.lift("ana", "fixed")
    assert win().version == registry.read().champion


def test_a_winner_waits_for_a_person_if_asked_to_or_if_one_stepped_in(registry, bundle, win):
    waiting = win(automatic=False)
    assert registry.read().champion == bundle.version
    registry.promote(registry.find(waiting.version[:8]), "ana", "looks right")
    assert win(opponent=bundle.version).kind == "waiting"
    assert registry.read().champion == waiting.version
    assert ("ana", "looks right") in [(event.by, event.why) for event in registry.read().events]


def test_a_damaged_bundle_is_not_promoted(registry, bundle, win):
    version = win(automatic=False).version
    next((registry.folder / version).glob("*.safetensors")).write_bytes(b"")
    with pytest.raises(InputError, match="damaged"):
        registry.promote(version, "ana", "")
    assert registry.read().champion == bundle.version


@pytest.mark.parametrize(
    ("content", "ending"),
    [
        ('{"format": 3}', "has format 3; this Dubio reads up to 2. Upgrade it."),
        ('{"format": 1, "eve', "is damaged: Input data was truncated. Restore it from a copy."),
    ],
)
def test_a_registry_of_a_later_release_is_not_called_damaged(tmp_path, content, ending):
    (file := tmp_path / "registry.json").write_text(content)
    with pytest.raises(InputError) as refusal:
        Registry(tmp_path).read()
    assert str(refusal.value) == f"{file} {ending}"


def attempt(day, judged):
    scores = Scores(0.5, 0.4, 30) if judged else None
    return Event(
        kind="rejected" if judged else "postponed",
        by="feedback",
        why="",
        snapshot=Snapshot(int(day * DAY), 0, 0),
        scores=scores,
    )


@pytest.mark.parametrize(
    ("triggers", "day", "attempts", "reason"),
    [
        (Triggers(), 23.9, [], None),
        (Triggers(), 24, [], "on schedule"),
        (Triggers(), 37, [attempt(24, judged=True)], None),
        (Triggers(), 24.5, [attempt(24, judged=False)], None),
        (Triggers(), 25, [attempt(24, judged=False)], "on schedule"),
        (Triggers(every=None), 500, [], None),
        (Triggers(labels=2), 11.5, [], None),
        (Triggers(labels=2), 12, [], "after 2 new labels"),
        (Triggers(drift=0.4), 11, [], None),
        (Triggers(drift=0.25), 11, [], "on a drift of 0.30"),
    ],
)
def test_what_makes_a_retraining_due(triggers, day, attempts, reason, bundle, ledger):
    ledger.labels.append(label_rows(["a", "b", "c"], [9, 11, 12]), {}, 0)
    champion = replace(bundle.origin, last_time=10 * DAY)
    assert triggers.reason(int(day * DAY), champion, Record(events=attempts), ledger, lambda: 0.3) == reason
