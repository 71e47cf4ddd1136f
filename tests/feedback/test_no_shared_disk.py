"""Models, support sets and lists on S3, for services whose homes have nothing in common."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from threading import Event as Stop

import pytest

from dubio.errors import InputError
from dubio.feedback.retraining.registry import Event, Registry
from dubio.infra import card_key
from dubio.infra.objects import ConflictError, S3Path
from dubio.infra.settings import Settings
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.stream.rollout import hot_swap
from dubio.stream.rollout.announcements import Announcer, Listener, ListFile, ListFiles
from dubio.stream.rules.definitions import ListDefinition
from dubio.stream.rules.lists import Members, save_members
from tests.conftest import wait_until


def others(registry, bundle, count):
    return [registry.add(replace(bundle, origin=replace(bundle.origin, rows=n + 1))) for n in range(count)]


@pytest.mark.parametrize("on_s3", [False, True])
def test_writers_at_the_same_moment_lose_no_event_and_roll_back_only_once(s3, on_s3, bundle, tmp_path):
    place = s3(Settings()).registry if on_s3 else tmp_path
    for version in (versions := others(Registry(place), bundle, 2)):
        Registry(place).promote(version, "ana", "")

    def write(number):
        Registry(place).settle(Event(kind="rejected", by="feedback", why=str(number)), "", True)
        with suppress(InputError):
            Registry(place).roll_back(str(number), "")

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(write, range(24)))
    record = Registry(place).read()
    assert sorted(int(event.why) for event in record.events if event.kind == "rejected") == list(range(24))
    assert (record.succession, len(record.events)) == (versions[:1], 2 + 24 + 1)


def test_a_rollback_whose_answer_was_lost_is_not_made_twice(s3, bundle, monkeypatch):
    def sent_twice(*arguments):
        write_if(*arguments)
        with pytest.raises(ConflictError) as conflict:
            write_if(*arguments)
        raise conflict.value

    registry, write_if = Registry(s3(Settings()).registry), S3Path.write_if
    for version in (versions := others(registry, bundle, 3)):
        registry.promote(version, "ana", "")
    monkeypatch.setattr(S3Path, "write_if", sent_twice)
    registry.roll_back("ana", "")
    assert registry.read().champion == versions[1]


def test_a_scorer_takes_up_what_is_announced_on_s3_and_nothing_damaged(s3, settings, bundle, caplog):
    settings = s3(settings)
    registry, announcer = Registry(settings.registry), Announcer(settings)
    first, damaged = others(registry, bundle, 2)
    next((registry.folder / damaged).glob("*.safetensors")).write_bytes(b"other tensors")
    definition = ListDefinition(name="blocked", field="card_id", then="decline")
    announcer.lists(ListFiles((ListFile(definition, save_members(Members().plus(["a"]), registry.folder)),)))
    announcer.bundle(registry.folder / first, first)

    with hot_swap.hot_swapping(settings, bundle, DEFAULT_POLICY, Stop()) as decider:
        assert [len(members) for members in decider().rules.lists.values()] == [1]
        announcer.bundle(registry.folder / damaged, damaged)
        wait_until(lambda: "does not match its hash" in caplog.text, patience=20)
        assert decider().bundle.version == first
    assert list(settings.home.iterdir()) == []

    # Its endpoint and keys stay, so that even a broken guard could reach only the test's server.
    with (
        closing(Listener(replace(settings, storage=""))) as listener,
        pytest.raises(InputError, match="--storage"),
    ):
        listener.bundle.load()


def test_no_machine_makes_a_card_key_of_its_own(s3, tmp_path, monkeypatch):
    monkeypatch.delenv(card_key.VARIABLE)
    with pytest.raises(InputError, match="give it to every service"):
        card_key.card_key(s3(Settings(home=tmp_path)))
    assert list(tmp_path.iterdir()) == []
