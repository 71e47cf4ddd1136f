"""The scorer's Prometheus metrics. Only committed batches count."""

import collections
from collections.abc import Iterator
from functools import lru_cache
from itertools import chain

import numpy as np
from prometheus_client import REGISTRY, Counter, Gauge, Histogram
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from .. import clock
from ..arrays import Floats
from ..infra.kafka.topics import Topic
from ..models.policy.reasons import Reason
from .batches import ROUTE_NAMES, Decisions
from .codecs.arrivals import Arrivals
from .codecs.json import Decoder
from .dead_letters.letter import count_dead_letters, start_counting_dead_letters
from .feed.coverage import Coverage
from .feed.monitor import FeedState
from .kafka.positions import Offsets
from .redaction.escaping import displayed


class Latencies(Collector):
    """The histogram of decision latency. It takes a batch in one step, which the library's cannot."""

    BOUNDS = np.array([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 300, np.inf])

    def __init__(self) -> None:
        self._counts_and_sum = np.zeros(len(self.BOUNDS), np.int64), 0.0

    def observe(self, seconds: Floats) -> None:
        counts = np.bincount(self.BOUNDS.searchsorted(seconds), minlength=len(self.BOUNDS))
        self._counts_and_sum = (
            self._counts_and_sum[0] + counts,
            self._counts_and_sum[1] + float(seconds.sum()),
        )

    def collect(self) -> Iterator[HistogramMetricFamily]:
        counts, total = self._counts_and_sum
        buckets = list(zip(map(floatToGoString, self.BOUNDS), counts.cumsum().tolist(), strict=True))
        about = "From Kafka's receipt of a transaction to the commit of its decision."
        yield HistogramMetricFamily("dubio_decision_latency_seconds", about, buckets, total)


class FeatureCounts(Collector):
    """Missing and unknown values by feature, and the unread fields. They are counted a batch at a time."""

    MOST_FIELDS = 200

    def __init__(self) -> None:
        self._coverage = Coverage((), 0, np.zeros(0, np.int64), np.zeros(0, np.int64))
        self._unread: list[str] = []

    def count(self, coverage: Coverage, decoder: Decoder) -> None:
        self._coverage += coverage
        self._unread = decoder.unread_fields()[: self.MOST_FIELDS]

    def collect(self) -> Iterator[Metric]:
        coverage, about = self._coverage, "Values of each feature: known, missing, or an unknown category."
        values = CounterMetricFamily("dubio_feature_values", about, labels=["feature", "state"])
        counts = zip(coverage.names, coverage.missing.tolist(), coverage.unknown.tolist(), strict=True)
        for name, missing, unknown in counts:
            states = {"known": coverage.rows - missing - unknown, "missing": missing, "unknown": unknown}
            for state, count in states.items():
                values.add_metric([name, state], count)
        about = "1 for each field that has arrived and is not read."
        unread = GaugeMetricFamily("dubio_unread_field", about, labels=["field"])
        for name in set(map(displayed, self._unread)):
            unread.add_metric([name], 1)
        yield from (values, unread)


DECISIONS = Counter("dubio_decisions", "First decisions.", ["route", "reason"])
RULE_HITS = Counter("dubio_rule_hits", "Payments that a rule or list was true of, in shadow too.", ["rule"])
REGISTRY.register(LATENCY := Latencies())
REGISTRY.register(FEATURES := FeatureCounts())
LAG = Gauge("dubio_lag_records", "Offsets that wait, in this scorer's partitions.", ["partition"])
BATCHES = Histogram("dubio_batch_records", "Records in a batch.", buckets=[4**n for n in range(9)])
ANSWERS = Counter("dubio_answers", "Decisions, by the network that answered.", ["by"])
PASSES = Counter("dubio_passes", "Forward passes of the ensemble's members.")
SAMPLED = Counter("dubio_exact_sample", "Decisions that were drawn to run all passes too.")
OVERRULED = Counter("dubio_exact_disagreements", "Those to which the cascade gave another route or action.")
MISKEYED = Counter("dubio_miskeyed", "Transactions that are not keyed by their card, or else id.", ["key"])
MODEL = Gauge("dubio_model_info", "The model and policy in force.", ["model_version", "policy_version"])
INCIDENTS = Gauge("dubio_feed_incident", "1 for each input that is broken in much of the traffic.", ["input"])

_lagging: set[int] = set()


def start_counting() -> None:
    """Create the counters at 0, for Prometheus sees no increase in a series that begins at 1."""
    for reason in Reason:
        for route in reason.routes:
            DECISIONS.labels(route, reason.value)
    start_counting_dead_letters(Topic.TRANSACTIONS)


def count(records: int, arrivals: Arrivals, decisions: Decisions) -> None:
    BATCHES.observe(records)
    count_dead_letters(Topic.TRANSACTIONS, arrivals.dead_letters)
    LATENCY.observe(np.maximum(clock.now() - arrivals.sent_at[arrivals.undecided], 0) / clock.SECOND)
    count_decisions(decisions)
    miskeyed = arrivals.keys[arrivals.miskeyed].tolist()
    wrong = sum(map(bool, miskeyed))
    _series(MISKEYED, "wrong").inc(wrong)
    _series(MISKEYED, "none").inc(len(miskeyed) - wrong)


def count_decisions(decisions: Decisions) -> None:
    pairs = collections.Counter(zip(decisions.routes.tolist(), decisions.reasons.tolist(), strict=True))
    for (route, reason), decided in pairs.items():
        _series(DECISIONS, ROUTE_NAMES[route], reason).inc(decided)
    for rule, hits in collections.Counter(chain(*filter(None, decisions.rule_hits.tolist()))).items():
        _series(RULE_HITS, rule).inc(hits)

    escalated = np.count_nonzero(decisions.passes)
    _series(ANSWERS, "ensemble").inc(int(escalated))
    _series(ANSWERS, "student").inc(int(len(decisions) - escalated) * (decisions.decided_by == "model"))
    PASSES.inc(int(decisions.passes.sum()))
    SAMPLED.inc(decisions.sample.rows)
    OVERRULED.inc(decisions.sample.overruled)


@lru_cache(1024)
def _series(counter: Counter, *labels: str) -> Counter:
    return counter.labels(*labels)


def show_lag(lags: Offsets) -> None:
    if _lagging != lags.keys():
        LAG.clear()
        _lagging.clear()
        _lagging.update(lags)
    for partition, lag in lags.items():
        LAG.labels(partition).set(lag)


def show_incidents(feed: FeedState | None) -> None:
    _show_broken(frozenset(symptom.input for symptom in (feed.incidents if feed else ())))


@lru_cache(1)
def _show_broken(inputs: frozenset[str]) -> None:
    INCIDENTS.clear()
    for name in inputs:
        INCIDENTS.labels(name).set(1)


@lru_cache(1)
def show_model(model_version: str, policy_version: str) -> None:
    MODEL.clear()
    MODEL.labels(model_version, policy_version).set(1)
