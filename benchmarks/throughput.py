"""Kafka to Kafka on a backlog: the scorer, a loop that only copies, and Quix Streams with LightGBM."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from statistics import median

import numpy as np
from confluent_kafka import TopicPartition

from benchmarks import pipelines
from benchmarks.peers.boosted import trees_for
from benchmarks.reference_sets import SETS, TITLES, Split, model_for, parser
from benchmarks.tables import print_tables
from dubio.clock import DAY
from dubio.feedback.updaters.support_set import TRAFFIC_ROWS
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic
from dubio.models.fewshot.support import EXTRA_REVIEWS, Cases, gather_support, worth_keeping
from dubio.models.policy.policy import DEFAULT_POLICY, USUAL_AUDIT
from dubio.models.storage import load_bundle
from dubio.offline.examples import derive_period, training_rows
from dubio.offline.period import Period
from dubio.stream.kafka.positions import GROUP
from dubio.stream.profiles.engine import profiles_of
from dubio.stream.rollout.announcements import Announcer
from dubio.stream.state.stores import RedisStore
from tests import deployment

EVENTS, QUIX_EVENTS = 150_000, 30_000
RUNS = 3
POLICY = replace(DEFAULT_POLICY, audit=USUAL_AUDIT, extra_reviews=EXTRA_REVIEWS)
HANDBOOK = Split(SETS["handbook"][1].file, "2018-07-05", "2018-08-15")


def drain(settings, records, start, prepare=lambda _: None):
    """Events a second from the first commit to the last, which leaves out start-up."""
    with pipelines.deployed(settings) as own:
        prepare(own)
        deployment.send(own, *records)
        places = [
            TopicPartition(p.topic, p.partition)
            for p in clients.partitions(own, Topic.TRANSACTIONS.named(own))
        ]
        with closing(clients.consumer(own, GROUP)) as observer, start(own) as process:
            first, done = None, 0
            while done < len(records):
                assert process.poll() is None, "the pipeline has exited"
                time.sleep(0.04)
                done = sum(max(place.offset, 0) for place in clients.committed(observer, places))
                now = time.perf_counter()
                first = first or (done and (done, now))
        return (done - first[0]) / (now - first[1])


def warm_profiles(period, contract):
    """The traffic that a scorer would have had when the period began, and all outcomes."""
    state, history = {}, period.history
    derive_period(Period(history[: period.start], period.start - 1), contract, state)
    for outcomes in profiles_of(contract).outcomes:
        since = history.transactions.times[-1] - outcomes.remembered_days * DAY
        kept = history[history.transactions.times >= since]
        state |= outcomes.count(kept.transactions, kept.labels, kept.label_times, merged=True)
    return state


def warm_state(period, contract):
    """Gives Redis the `warm_profiles`."""
    state = warm_profiles(period, contract)

    def prepare(settings):
        store = RedisStore(settings)
        for table, values in state.items():
            store.put(table, values)

    return prepare


def support_for(name, bundle, options):
    """A support set of the latest frauds in training."""
    contract = bundle.contract
    rows, examples = training_rows(SETS[name][0].read(options.data, contract), contract)
    frauds = np.flatnonzero(examples.is_fraud)[::-1]
    frauds = frauds[worth_keeping(examples.fraud_types[frauds])]
    embed, latest = bundle.learner.embed, examples[-TRAFFIC_ROWS:]
    cases = Cases(
        rows.transactions.ids[frauds], examples.fraud_types[frauds], embed(examples.features[frauds])
    )
    missed, traffic = np.ones(len(frauds), bool), embed(latest.features)
    return gather_support(
        bundle.learner, bundle.version, cases, missed, traffic, ~latest.is_fraud, EXTRA_REVIEWS
    )


def with_support(name, bundle, options, prepare=lambda _: None):
    """Also announces the default policy and a support set, as the feedback service does."""
    support = support_for(name, bundle, options)

    def announce(settings):
        prepare(settings)
        Announcer(settings).policy(POLICY)
        Announcer(settings).support(settings.home / "support", support)

    return announce


def runs_of(name, options):
    """For each pipeline, the arguments of `drain`."""
    model = model_for(name, options)
    bundle = load_bundle(model)
    contract, scorer = bundle.contract, partial(pipelines.scorer, model=model)
    if name == "handbook":
        period = HANDBOOK.read(options.data, contract)
        records = pipelines.records_of(period.rows.transactions[:EVENTS])
        prepare = with_support(name, bundle, options, warm_state(period, contract))
        return {"Dubio": (records, scorer, prepare), "copy": (records, pipelines.copier)}

    period = SETS[name][1].read(options.data, contract)
    records = list(pipelines.repeated(pipelines.records_of(period.rows.transactions), EVENTS))
    warm = [warm_state(period, contract)] if contract.profiled and period.start else []
    runs = {
        "Dubio": (records, scorer, with_support(name, bundle, options, *warm)),
        "copy": (records, pipelines.copier),
    }
    if name == "ulb":
        runs["Quix"] = (
            records[:QUIX_EVENTS],
            partial(pipelines.quix, trees=trees_for(name, contract, options)),
        )
    return runs


def compare(name, options, settings):
    runs = runs_of(name, options)
    drain(settings, *runs["copy"])  # warms the broker's compiler
    rates = [{who: drain(settings, *run) for who, run in runs.items()} for _ in range(RUNS)]
    rate = {who: median(run[who] for run in rates) for who in runs}
    shares = [run["Dubio"] / run["copy"] for run in rates]
    return {
        "events/s": TITLES[name],
        "Dubio": rate["Dubio"],
        "copying loop": rate["copy"],
        "share": f"{median(shares):.0%} ({min(shares):.0%}–{max(shares):.0%})",
        "Quix Streams with LightGBM": rate.get("Quix"),
        "ratio": rate["Dubio"] / rate["Quix"] if "Quix" in rate else None,
    }


def measure(options):
    with pipelines.servers() as settings:
        return {"throughput": [compare(name, options, settings) for name in options.sets]}


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
