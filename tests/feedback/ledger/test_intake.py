"""The ledger's topics are changed under a running service, and while it is stopped."""

import json

import pyarrow as pa

from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.stream.codecs.scored import chunks
from tests.conftest import PARTITIONS, wait_until
from tests.deployment import add_partitions, feedback, make_again, read
from tests.feedback.ledgers import as_scored


def label(name):
    return json.dumps({"transaction_id": name, "is_fraud": True, "source": "customer", "timestamp": 5})


def spread(settings, topic, values):
    """Over all of its partitions in turn."""
    producer, name = clients.producer(settings), topic.named(settings)
    partitions = len(clients.partitions(settings, name))
    for number, value in enumerate(values):
        producer.produce(name, value, partition=number % partitions)
    assert producer.flush(60) == 0


def test_added_partitions_and_topics_made_again_are_read_whole_and_once(settings, history, bundle):
    def send(count):
        names = [str(number) for number in range(len(sent), len(sent) + count)]
        rows = table.slice(len(sent), count).set_column(0, "transaction_id", pa.array(names))
        sent.extend(names)
        spread(settings, Topic.LABELS, [f"no label {count}", *map(label, names)])
        spread(settings, Topic.SCORED, [chunk for n in range(count) for chunk in chunks(rows[n : n + 1])])

    def is_complete():
        assert service.poll() is None
        return min(ledger.scored.mark.entries, ledger.labels.mark.entries) >= len(sent)

    def change(how, *arguments):
        for topic in (Topic.LABELS, Topic.SCORED):
            how(settings, topic, *arguments)

    ledger, sent = Ledger(settings.ledger), []
    table = as_scored(history[:200], bundle, live_from=200)
    table = table.append_column("partition", pa.array([0] * len(table), pa.int32()))
    with feedback(settings, "--no-cases") as service:
        send(10)
        wait_until(is_complete)
        change(add_partitions, PARTITIONS + 2)
        send(20)
        wait_until(is_complete, patience=30)
        change(make_again)
        send(40)  # more than there were, so that the old offsets are valid ones
        wait_until(is_complete, patience=30)
    change(make_again)
    send(80)
    with feedback(settings, "--no-cases") as service:
        wait_until(is_complete)

    assert (ledger.scored.mark.entries, ledger.labels.mark.entries) == (150, 150)
    facts = ledger.facts(ledger.snapshot(2**42))
    assert sorted(facts.transaction_id[facts.label == 1]) == sorted(sent)
    letters = sorted(letter.value() for letter in read(settings, Topic.DEAD_LETTERS))
    assert letters == [b"no label %d" % count for count in (10, 20, 40, 80)]
