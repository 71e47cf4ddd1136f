"""A transactional loop that only copies each message: the most that Python can do exactly once.

It has Dubio's client settings, largest batch and garbage collection. Usage: BOOTSTRAP PREFIX
"""

import sys

from confluent_kafka import Consumer, Producer

from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.infra.runtime import collect_seldom
from dubio.infra.settings import Settings
from dubio.stream.kafka.batch_size import Pace
from dubio.stream.kafka.positions import GROUP
from dubio.stream.kafka.source import READING


def copy(consumer: Consumer, producer: Producer, topic: str, pace: Pace):
    producer.init_transactions()
    producer.list_topics(topic)
    while True:
        if not (records := consumer.consume(1, 1)):
            continue
        records += consumer.consume(pace.batch_size - 1, pace.batch_wait)
        producer.begin_transaction()
        for record in records:
            producer.produce(topic, record.value(), record.key())
        positions = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    settings = Settings(bootstrap=sys.argv[1], prefix=sys.argv[2])
    source = clients.consumer(settings, GROUP, READING | {"auto.offset.reset": "earliest"})
    source.subscribe([Topic.TRANSACTIONS.named(settings)])
    sink = clients.producer(settings, {"transactional.id": f"{settings.prefix}copier"})
    collect_seldom()
    copy(source, sink, Topic.APPROVED.named(settings), Pace())
