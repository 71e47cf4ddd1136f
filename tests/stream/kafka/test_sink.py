"""Transactions over a network that delivers a request after its sender has given up on it."""

from contextlib import closing
from dataclasses import replace

import pytest

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.infra.records import Record
from dubio.stream.kafka import sink as sinks
from dubio.stream.kafka.sink import Sink
from tests.conftest import wait_until
from tests.deployment import read
from tests.proxy import END_TRANSACTION, Proxy


class Crash(Exception):  # noqa: N818
    pass


def numbered(*numbers):
    return [Record(Topic.APPROVED, b"card", b"%d" % number) for number in numbers]


def seen(settings, **options):
    return [int(record.value()) for record in read(settings, Topic.APPROVED, **options)]


@pytest.mark.parametrize(
    ("cut", "tuning"),
    [(True, ("log_level=0", "log.connection.close=false")), (False, ("socket.timeout.ms=1000",))],
    ids=["connection lost", "timed out"],
)
def test_a_commit_that_arrives_late_commits_nothing_of_the_next_transaction(
    settings, monkeypatch, cut, tuning
):
    monkeypatch.setattr(sinks, "SLOW", 60, raising=False)  # or a busy machine would pass this by itself

    with closing(clients.consumer(settings, "test")) as member:
        group = member.consumer_group_metadata()

    def half_a_batch():
        yield from numbered(1, 2)
        wait_until(lambda: seen(settings, isolation="read_uncommitted") == [0, 1, 2])
        network.deliver()
        raise Crash

    with closing(Proxy(settings)) as network:
        sink = Sink(replace(network.settings, kafka=tuning), "test")
        network.withhold(END_TRANSACTION, cut=cut)
        assert sink.commit(numbered(0), [], group)
        assert network.withheld
        with pytest.raises(Crash):
            sink.commit(half_a_batch(), [], group)
    assert Sink(settings, "test").commit(numbered(1, 2, 3), [], group)
    wait_until(lambda: 3 in seen(settings))
    assert seen(settings) == [0, 1, 2, 3]
