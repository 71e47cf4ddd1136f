"""A whole deployment under load, for the faults to happen to."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from threading import Event
from typing import NamedTuple

from dubio.infra.kafka.topics import create_topics
from tests import deployment
from tests.chaos.disks import SizeLimit
from tests.chaos.faults import FAULTS
from tests.chaos.services import FROZEN_LEARNING, FROZEN_POLICY, Service, investigate
from tests.chaos.traffic import DAYS, PaymentSystem
from tests.conftest import wait_until

SCORING = ("--precision", "fp32", "--batch-wait-ms", 250, *FROZEN_POLICY)
AT_ONCE = 10**6
"""Messages a second."""
USUAL_FAULT = 15
"""Seconds, for pacing the traffic until better is known."""


class Recovery(NamedTuple):
    """In seconds."""

    fault: str
    decided: float
    """Until all that was sent by then, and a little more for each partition, had a visible decision."""
    ready: float


class Stage:
    def __init__(self, cluster, folder, model, seed, *, disk=SizeLimit, sabotage="none", review_window="5s"):
        self.cluster, self.rng, self._folder = cluster, random.Random(seed), folder
        self.settings = settings = replace(cluster.settings, prefix=f"{folder.name}.", home=folder / "home")
        settings.home.mkdir(parents=True)
        self.disk = disk(settings.home)
        create_topics(settings)
        scoring = "score", *SCORING, "--review-window", review_window, "--instance"
        *self.scorers, self.spare = (
            Service(f"scorer-{name}", (*scoring, name), settings, folder, sabotage) for name in "abc"
        )
        keeping = "feedback", model, "--interval", 1, *FROZEN_POLICY, *FROZEN_LEARNING
        self.feedback = Service("feedback", keeping, settings, folder)
        self.console = Service("console", ("console",), settings, folder)
        self._services = [*self.scorers, self.spare, self.feedback, self.console]
        self._chores, self.verdicts = [], set()

    def endure(self, messages, faults, tell=lambda *_: None):
        """Send the messages during the faults, and return when every service has finished with them."""
        self._payments = payments = PaymentSystem(self.settings, messages, rate=0)
        recoveries = []
        with self._running():
            began = time.monotonic()
            for done, name in enumerate(faults):
                usual = (time.monotonic() - began + 5 * USUAL_FAULT) / (done + 5)
                payments.rate = (len(messages) - payments.sent) / (usual * (len(faults) - done + 14))
                time.sleep(0.2 + self.rng.random() / 2)
                recoveries.append(self._suffer(name))
                assert payments.sent < len(messages), "the traffic ended before the faults"
                tell(recoveries, payments.sent)
            payments.rate = AT_ONCE
            self._drain()
        return recoveries

    def signal(self, service, number, moment=None, producer=None):
        """Now, or at that moment of its next transaction."""
        if not moment:
            service.signal(number)
            return
        (unset := self._folder / "trap").write_text(str(int(number)))
        trap = unset.rename(self._folder / f"{producer or service.name}@{moment}")
        wait_until(lambda: not trap.exists())
        time.sleep(0.05)

    def wait(self, condition):
        def holds():
            for chore in self._chores:
                assert not chore.done() or chore.result() is None
            for service in self._present():
                service.require_alive()
            return condition()

        wait_until(holds, 600, pause=0.2)

    def wait_unready(self, part, *services):
        self.wait(lambda: all(part in service.obstacles() for service in services))

    def wait_for_decisions(self):
        sent = self._payments.sent + 60
        self.wait(lambda: self._payments.all_decided(sent))

    def _wait_ready(self):
        self.wait(lambda: not any(service.obstacles() for service in self._present()))

    def _present(self):
        return [service for service in self._services if service.process]

    def _suffer(self, name):
        with FAULTS[name](self):
            began = time.monotonic()
            self.wait_for_decisions()
            decided = time.monotonic() - began
        self._wait_ready()
        recovery = Recovery(name, decided, time.monotonic() - began)
        self.wait(self.cluster.is_whole)
        return recovery

    @contextmanager
    def _running(self):
        stop = Event()
        with ThreadPoolExecutor(3) as threads:
            try:
                for service in (*self.scorers, self.feedback, self.console):
                    service.start()
                self._wait_ready()
                self._chores = [
                    threads.submit(self._payments.send, stop),
                    threads.submit(self._payments.listen, stop),
                    threads.submit(investigate, self.settings, self.console, self.verdicts, stop),
                ]
                yield
            finally:
                stop.set()
                for service in self._services:
                    service.kill()

    def _drain(self):
        self.wait(self._chores[0].done)
        deployment.wait_until_decided(self.settings, patience=600)
        self.console.stop()

        def shown(name):
            return deployment.metrics(self.feedback.port)[name,]

        def wait_for_the_ledger():
            # The first round to end may have begun too early.
            for _ in range(2):
                now = time.time()
                self.wait(lambda now=now: shown("dubio_ledger_caught_up_timestamp_seconds") > now)

        wait_for_the_ledger()
        self.wait(lambda: shown("dubio_review_backlog") == shown("dubio_outbox_wait_seconds") == 0)
        wait_for_the_ledger()
        self.feedback.stop()


def undisturbed(servers, model, messages):
    """The same messages, decided by one scorer to which nothing happens.

    They go a day at a time. Sent at once, each partition's weeks would be read before the next one's, whose
    cards would then all be new in the midst of known ones: an incident.
    """
    settings = replace(servers, prefix="undisturbed.", home=model.with_name("undisturbed"))
    create_topics(settings)
    daily = len(messages) // DAYS + 1
    with deployment.scorer(settings, model, *SCORING) as scorer:
        for start in range(0, len(messages), daily):
            PaymentSystem(settings, messages[start : start + daily], AT_ONCE).send(Event(), "gzip")
            deployment.wait_until_decided(settings, scorer, patience=900)
    return settings
