"""From produce to a `read_committed` reader, at rising loads of ULB events, against the copying loop.

Each event is timed from when it was due, so a sender that falls behind hides no delay.
"""

import time
from contextlib import closing
from functools import partial
from itertools import count

import numpy as np

from benchmarks import pipelines
from benchmarks.reference_sets import SETS, model_for, parser
from benchmarks.tables import print_tables
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from tests import deployment

LOADS = (250, 500, 1000, 2000, 4000, 8000, 12_000, 16_000, 24_000, 32_000, 48_000, 64_000, 96_000)
STEADY_LOAD, STEADY_SECONDS, SECONDS = 2000, 60, 10
WARMING = 20
"""Seconds. A broker compiles its own code as it runs."""
SATURATED = 2000
"""Milliseconds at the 99th percentile."""

_FIRST_IDS = count(0, 10**7)


def delays(settings, reader, records, load, seconds):
    """Of each event, in milliseconds."""
    first = next(_FIRST_IDS)
    events = list(pipelines.repeated(records, load * seconds, first))
    producer, topic = clients.producer(settings, {"linger.ms": 1}), Topic.TRANSACTIONS.named(settings)
    producer.list_topics(topic)
    arrivals, sent, received, started = np.full(len(events), np.nan), 0, 0, time.perf_counter()
    while received < len(events):
        assert time.perf_counter() - started < seconds + 300, "events are missing"
        due = min(int((time.perf_counter() - started) * load) + 1, len(events))
        for key, value in events[sent:due]:
            clients.send(producer, topic, key, value)
        sent = due
        producer.poll(0)
        answers = reader.consume(10_000, 0.002)
        arrivals[[int(answer.key()) - first for answer in answers]] = time.perf_counter() - started
        received += len(answers)
    assert not np.isnan(arrivals).any(), "an event was answered twice"
    return 1000 * (arrivals - np.arange(len(events)) / load)


def curve(settings, records, start):
    """The median and the 99th percentile at each load, up to saturation."""
    points = {}
    with pipelines.deployed(settings) as own, start(own), closing(clients.consumer(own, "reader")) as reader:
        reader.assign(clients.partitions(own, *(topic.named(own) for topic in deployment.DECISIONS)))
        delays(own, reader, records, STEADY_LOAD, WARMING)
        for load in LOADS:
            found = delays(own, reader, records, load, STEADY_SECONDS if load == STEADY_LOAD else SECONDS)
            points[load] = np.quantile(found, [0.5, 0.99]).tolist()
            if points[load][1] > SATURATED:
                break
    return points


def measure(options):
    scorer = partial(pipelines.scorer, model=model_for("ulb", options))
    records = pipelines.records_of(SETS["ulb"][1].read(options.data).rows.transactions)
    with pipelines.servers() as settings:
        theirs, ours = (curve(settings, records, start) for start in (pipelines.copier, scorer))
    columns = "events/s", "Dubio, median", "p99", "copying loop, median", "its p99"
    rows = (
        (load, *(one.get(load, (None, None))[q] for one in (ours, theirs) for q in (0, 1)))
        for load in ours | theirs
    )
    curves = [dict(zip(columns, row, strict=True)) for row in rows]
    steady = next(row for row in curves if row["events/s"] == STEADY_LOAD)
    return {
        "latency": [steady | {"ratio of the p99s": steady["p99"] / steady["its p99"]}],
        "latency curves": curves,
    }


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
