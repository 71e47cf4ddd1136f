"""The second act: a gateway calls two replicas of `dubio serve` while all that they rely on fails in turn."""

import asyncio
import json
import math
import shutil
import signal
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import psutil
import uvloop

from dubio.infra.kafka.topics import create_topics
from dubio.infra.local.ports import free_ports
from tests import deployment, load
from tests.chaos import checker
from tests.chaos.services import FROZEN_LEARNING, Service
from tests.conftest import wait_until
from tests.forks import FORKS
from tests.serving.callers import new_token

RATE, DEADLINE, PROMISED = 40, 0.1, 0.999
REPEATED = 50
"""One payment in so many is sent again after its answer."""
OUTAGE, REST = 8, 3
ELSEWHERE = 15
"""The niceness of what would have machines of its own. A Java server that starts takes every core."""


class Call(NamedTuple):
    transaction_id: str
    replica: int
    due: float
    response: load.Response


def gateway(ports, token, payments, stop, results):
    """Calls the replicas in turn, dead or alive, and the other one whenever a connection fails."""

    async def run():
        callers, calls, began, unanswered = [load.Caller(port, token) for port in ports], [], clock(), set()

        def call(number, replica, due, tries):
            def report(response):
                calls.append(Call(f"r-{number}", replica, due, response))
                if tries and not response.status:
                    call(number, 1 - replica, clock(), tries - 1)
                elif tries and number % REPEATED == 0:
                    call(number, replica, clock(), 0)
                else:
                    unanswered.remove(number)

            payment = payments[number % len(payments)] | {"transaction_id": f"r-{number}"}
            callers[replica].post(json.dumps(payment).encode(), due, report)

        for number in count():
            await asyncio.sleep(max((due := began + number / RATE) - clock(), 0))
            if stop.is_set():
                break
            unanswered.add(number)
            call(number, number % 2, min(due, clock()), 1)
        while unanswered:
            await asyncio.sleep(0.1)
        return calls

    clock = time.perf_counter
    results.send(uvloop.run(run()))


class Act:
    """A deployment with the default policy and deadline. Each fault lasts, and is then mended."""

    def __init__(self, cluster, folder, model, sabotage="none"):
        self._cluster = cluster
        self.settings = settings = replace(cluster.settings, prefix=f"{folder.name}.", home=folder / "home")
        settings.home.mkdir(parents=True)
        create_topics(settings)
        self._ports, self._token = free_ports(2), new_token(settings)
        self._replicas = [
            Service(f"serve-{at}", ("serve", "--port", port), settings, folder, sabotage)
            for at, port in enumerate(self._ports)
        ]
        self._scorers = [
            Service(f"scorer-{name}", ("score", "--instance", name), settings, folder) for name in "ab"
        ]
        keeping = "feedback", model, "--interval", 1, *FROZEN_LEARNING
        self._feedback = Service("feedback", keeping, settings, folder)
        self._services = [self._feedback, *self._scorers, *self._replicas]
        self._downtimes, self.periods = defaultdict(list), []

    def endure(self, payments, rounds):
        """Gives the calls to replicas that were alive, and then all calls."""
        stop, (theirs, ours) = FORKS.Event(), FORKS.Pipe()
        calling = FORKS.Process(target=gateway, args=(self._ports, self._token, payments, stop, theirs))
        try:
            for service in self._services:
                self._start(service)
            self._wait_ready()
            calling.start()
            for name, fault in [one for one in FAULTS.items() if self._cluster.stores.allow(one[0])] * rounds:
                self.periods.append((time.perf_counter(), name))
                with fault(self):
                    time.sleep(OUTAGE)
                self._wait_ready()
                time.sleep(REST)
            stop.set()
            assert ours.poll(120), "requests are never answered"
            calls = ours.recv()
            self._drain()
        finally:
            for process in (*self._services, *[calling] * calling.is_alive()):
                process.kill()
        return [call for call in calls if not self._met_downtime(call)], calls

    def _start(self, service):
        service.start()
        if service not in self._replicas:
            psutil.Process(service.process.pid).nice(ELSEWHERE)

    def _wait_ready(self):
        wait_until(lambda: not any(one.obstacles() for one in self._services), 150, pause=0.5)
        wait_until(self._cluster.is_whole, 600, pause=0.5)

    def _met_downtime(self, call):
        return any(start - DEADLINE < call.due < end for start, end in self._downtimes[call.replica])

    def _drain(self):
        def shown(service, name):
            return deployment.metrics(service.port)[name,]

        wait_until(lambda: not any(shown(one, "dubio_spooled_records") for one in self._replicas))
        for replica in self._replicas:
            replica.stop()
        deployment.wait_until_decided(self.settings, patience=600)
        for _ in range(2):  # the first round to end may have begun too early
            now, caught_up = time.time(), "dubio_ledger_caught_up_timestamp_seconds"
            wait_until(lambda now=now, name=caught_up: shown(self._feedback, name) > now, 600, pause=0.2)
        self._feedback.stop()

    def nothing(self):
        yield

    def scorers_killed(self):
        for scorer in self._scorers:
            scorer.kill()
        yield
        for scorer in self._scorers:
            self._start(scorer)

    def redis_paused(self):
        self._cluster.redis.signal(signal.SIGSTOP)
        yield
        self._cluster.redis.signal(signal.SIGCONT)

    def redis_back_empty(self):
        self._cluster.redis.kill()
        yield
        shutil.rmtree(self._cluster.redis.folder)
        self._cluster.redis.start()

    def redis_fails_over(self):
        redis = self._cluster.redis
        wait_until(redis.answers)
        redis.fail_over(*(pair := redis.pairs()[0]))
        yield
        redis.bring_back(*pair)

    def s3_away(self):
        self._cluster.s3.process.stop()
        yield
        self._cluster.s3.start()

    def postgresql_crashed(self):
        self._cluster.database.crash()
        yield
        self._cluster.database.start()

    def brokers_killed(self, how_many):
        for broker in (brokers := self._cluster.brokers[:how_many]):
            broker.kill()
        yield
        for broker in brokers:
            broker.start()

    def network_slow(self):
        self._cluster.network.delay = 2 * DEADLINE
        yield
        self._cluster.network.delay = 0

    def replica_ended(self, place, end):
        began, replica = time.perf_counter(), self._replicas[place]
        end(replica)
        yield
        replica.start()
        wait_until(lambda: not replica.obstacles(), pause=0.1)
        self._downtimes[place].append((began, time.perf_counter()))

    def replica_killed_without_kafka(self):
        """What it has answered is then on its disk alone."""
        with FAULTS["all of Kafka away"](self):
            time.sleep(OUTAGE / 2)
            (ended := FAULTS["a replica killed"](self)).__enter__()
            yield
        wait_until(self._cluster.is_whole, 600, pause=0.5)
        ended.__exit__(None, None, None)


FAULTS = {
    name: contextmanager(fault)
    for name, fault in {
        "nothing": Act.nothing,
        "both scorers killed": Act.scorers_killed,
        "Redis paused": Act.redis_paused,
        "Redis killed, and back empty": Act.redis_back_empty,
        "Redis fails over": Act.redis_fails_over,
        "S3 away": Act.s3_away,
        "PostgreSQL crashed": Act.postgresql_crashed,
        "one broker of three lost": lambda act: act.brokers_killed(1),
        "Kafka slow": Act.network_slow,
        "all of Kafka away": lambda act: act.brokers_killed(None),
        "a replica stopped": lambda act: act.replica_ended(0, Service.stop),
        "a replica killed": lambda act: act.replica_ended(1, Service.kill),
        "a replica killed while Kafka is away": Act.replica_killed_without_kafka,
    }.items()
}


def is_in_time(call):
    return call.response.status == 200 and call.response.seconds <= DEADLINE


def by_fault(calls, periods):
    """Each call counts for the fault that began last, whose recovery is thus included."""
    met = defaultdict(list)
    for call in calls:
        met[max(period for period in [(-math.inf, "nothing"), *periods] if period[0] <= call.due)[1]].append(
            call
        )
    for name, own in (*met.items(), ("all", calls)):
        seconds = sorted(call.response.seconds for call in own)
        degraded = [json.loads(call.response.body or "{}").get("degraded", ()) for call in own]
        yield {
            "fault": name,
            "requests": len(own),
            "late or refused": sum(not is_in_time(call) for call in own),
            "p99, ms": 1000 * seconds[len(own) * 99 // 100],
            "without profiles": sum("profiles" in lacking for lacking in degraded),
            "without the model": sum("model" in lacking for lacking in degraded),
        }


def check(settings, calls):
    """Every answer must be its id's only first decision, and its only row in the ledger."""
    answers = [json.loads(call.response.body) for call in calls if call.response.status == 200]
    decisions = [one for one in deployment.decisions(settings) if one["decided_by"] not in checker.FINAL]
    fields = "transaction_id", "route", "action", "reason", "decided_by", "fraud_probability", "model_version"
    rows = checker.ledger_table(settings, "scored").select(fields).to_pylist()

    def findings(recorded, told):
        times = Counter(one["transaction_id"] for one in recorded)
        by_id = {one["transaction_id"]: one for one in recorded}
        owed = {one["transaction_id"] for one in told}
        return {
            "owed": len(owed),
            "lost": len(owed - times.keys()),
            "doubled": times.total() - len(times),
            "wrong": sum(by_id.get(one["transaction_id"], one) != one for one in told),
        }

    return {
        "answers on the topics": findings(decisions, answers),
        "answers in the ledger": findings(rows, [{name: one[name] for name in fields} for one in answers]),
    }
