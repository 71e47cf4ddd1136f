"""Dubio's commands as processes, and its topics as a payment system sees them."""

import json
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress
from functools import partial
from urllib.request import urlopen

import pyarrow as pa
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import NewPartitions
from prometheus_client.parser import text_string_to_metric_families

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic, create_topics
from dubio.stream.kafka.positions import GROUP
from tests.conftest import PARTITIONS, wait_until
from tests.forks import Forked

DECISIONS = (Topic.APPROVED, Topic.DECLINED, Topic.REVIEW)
POPEN = partial(subprocess.Popen, text=True)


def server_flags(settings):
    return [
        f"--{name.replace('_', '-')}={one}"
        for name, value in vars(settings).items()
        for one in (value if isinstance(value, tuple) else [value])
        if one
    ]


def scorer(settings, model, *flags, **options):
    return service(settings, "score", *filter(None, [model]), *flags, **options)


def feedback(settings, *flags, **options):
    return service(settings, "feedback", "--interval", 0.3, *flags, **options)


def service(settings, name, *flags, program=("-m", "dubio"), fresh=False, **options):
    """`fresh`: in an interpreter of its own, which takes seconds to start."""
    command = [sys.executable, *program, name, *map(str, flags), *server_flags(settings)]
    return running(command, start=POPEN if fresh else Forked, **options)


@contextmanager
def running(command, start=POPEN, **options):
    """A process, stopped with SIGTERM at the end."""
    with start(command, stdout=subprocess.PIPE, **options) as process:
        try:
            yield process
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()


def send(settings, *records, topic=Topic.TRANSACTIONS):
    """Put (key, value) pairs on a topic."""
    producer = clients.producer(settings, {"message.max.bytes": 2**21})
    for key, value in records:
        clients.send(producer, topic.named(settings), key, value)
    assert producer.flush(60) == 0


def add_partitions(settings, topic, total):
    admin, name = clients.admin(settings), topic.named(settings)
    admin.create_partitions([NewPartitions(name, total)])[name].result()
    wait_until(lambda: len(clients.partitions(settings, name)) == total)


def make_again(settings, topic, partitions=PARTITIONS):
    """Delete a topic, and make an empty one of its name."""
    admin, name = clients.admin(settings), topic.named(settings)
    admin.delete_topics([name])[name].result()
    wait_until(lambda: name not in clients.cluster(settings).topics)
    assert create_topics(settings, partitions) == [name]


def read(settings, *topics, isolation="read_committed"):
    """Every record that these topics hold now."""
    places = clients.partitions(settings, *(topic.named(settings) for topic in topics))
    config = {"enable.partition.eof": True, "isolation.level": isolation}
    records, unfinished = [], {(place.topic, place.partition) for place in places}
    with closing(clients.consumer(settings, "reader", config)) as reader:
        reader.assign(places)
        while unfinished:
            for record in reader.consume(10_000, 0.05):
                if record.error():
                    assert record.error().code() == KafkaError._PARTITION_EOF
                    unfinished.discard((record.topic(), record.partition()))
                else:
                    records.append(record)
    return records


def decisions(settings, **options):
    return [json.loads(record.value()) for record in read(settings, *DECISIONS, **options)]


def scored(settings):
    """The `scored` topic as one table."""
    return pa.concat_tables(pa.ipc.open_stream(r.value()).read_all() for r in read(settings, Topic.SCORED))


def metrics(port):
    """A service's samples, by their name and the values of their labels."""
    with urlopen(f"http://127.0.0.1:{port}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    return {(one.name, *one.labels.values()): one.value for family in families for one in family.samples}


def wait_until_decided(settings, *scorers, share=1.0, patience=120):
    """Wait until the group has committed this share of what `transactions` holds now."""
    places = clients.partitions(settings, Topic.TRANSACTIONS.named(settings))
    places = [TopicPartition(place.topic, place.partition) for place in places]
    deadline = time.monotonic() + patience
    with closing(clients.consumer(settings, GROUP)) as observer:
        total = sum(_end(observer, place) for place in places)
        while sum(max(place.offset, 0) for place in clients.committed(observer, places)) < share * total:
            assert all(process.poll() is None for process in scorers), "a scorer has exited"
            assert time.monotonic() < deadline, "the scorers do not finish"
            time.sleep(0.05)
    if share == 1:
        _wait_for_commit_markers(settings)


def _wait_for_commit_markers(settings):
    """A commit reaches its partitions one by one, and the offsets may be first."""
    places = clients.partitions(
        settings, *(t.named(settings) for t in (*DECISIONS, Topic.DEAD_LETTERS, Topic.SCORED))
    )
    with (
        closing(clients.consumer(settings, "reader")) as stable,
        closing(clients.consumer(settings, "reader", {"isolation.level": "read_uncommitted"})) as latest,
    ):
        for place in places:
            end = _end(latest, place)
            while _end(stable, place) < end:
                time.sleep(0.05)


def _end(consumer, place):
    """Asked again while the partition changes its leader, as it does after a broker's return."""
    for _ in range(300):
        with suppress(KafkaException):
            return consumer.get_watermark_offsets(place, 30)[1]
        time.sleep(0.1)
    return consumer.get_watermark_offsets(place, 30)[1]
