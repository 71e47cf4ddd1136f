"""From produce to a `read_committed` reader, at rising loads of IEEE-CIS events, against the copying loop.

Dubio runs with its defaults, warm profiles, the few-shot learner, 100 rules and a list of a million.
Each event is timed from when it was due, so a sender that falls behind hides no delay.
"""

import time
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import pipelines
from benchmarks.reference_sets import parser
from benchmarks.rules import announcing, rules_of
from benchmarks.tables import print_tables
from benchmarks.throughput import runs_of
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from tests import deployment

LOADS = (250, 500, 1000, 2000, 4000, 6000, 8000, 12_000)
STEADY_LOAD, STEADY_SECONDS, SECONDS = 2000, 30, 6
WARMING = 15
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


def curve(settings, records, start, warming, prepare=lambda _: None):
    """The median and the 99th percentile at each load, up to saturation."""
    points = {}
    with pipelines.deployed(settings) as own, ExitStack() as running:
        prepare(own)
        running.enter_context(start(own))
        reader = running.enter_context(closing(clients.consumer(own, "reader")))
        reader.assign(clients.partitions(own, *(topic.named(own) for topic in deployment.DECISIONS)))
        delays(own, reader, records, 10, 1)  # until it has started
        delays(own, reader, records, STEADY_LOAD, warming)
        for load in LOADS:
            found = delays(own, reader, records, load, STEADY_SECONDS if load == STEADY_LOAD else SECONDS)
            points[load] = np.quantile(found, [0.5, 0.99]).tolist()
            if points[load][1] > SATURATED:
                break
    return points


def measure(options):
    records, scorer, prepare = runs_of("ieee-cis", options)["Dubio"]
    with pipelines.servers() as settings, TemporaryDirectory() as folder:
        theirs = curve(settings, records, pipelines.copier, WARMING)
        ruled = announcing(prepare, rules_of("ieee-cis", options), 10**6, Path(folder))
        ours = curve(settings, records, scorer, SECONDS, ruled)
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
