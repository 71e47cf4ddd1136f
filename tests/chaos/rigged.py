"""A `dubio` command with traps in its transactions, and perhaps a safeguard switched off.

A signal from outside seldom hits the moments at which it does most harm. So a file in the folder of traps,
named `PRODUCER@MOMENT`, has the process send itself the signal whose number the file holds.
"""

import math
import os
import signal
import sys

from dubio.cli.app import main
from dubio.infra.kafka import clients

MOMENTS = ("before its offsets", "before the commit", "after the commit")
SABOTAGES = ("transactions", "checkpoint", "producer", "spool")


class Trapped:
    def __init__(self, producer, traps, name):
        self._producer, self._traps, self._name = producer, traps, name
        self.produce = producer.produce

    def __getattr__(self, name):
        return getattr(self._producer, name)

    def send_offsets_to_transaction(self, *arguments):
        self._spring(MOMENTS[0])
        self._producer.send_offsets_to_transaction(*arguments)

    def commit_transaction(self, timeout):
        self._spring(MOMENTS[1])
        self._producer.commit_transaction(timeout)
        self._spring(MOMENTS[2])

    def _spring(self, moment):
        if (trap := self._traps / f"{self._name}@{moment}").exists():
            number = int(trap.read_text())
            self._producer.flush(10)
            trap.unlink()
            signal.raise_signal(number)


class Untransacted:
    """At least once, the common way: flush the records, and then commit the offsets."""

    consumer = _offsets = None

    def __init__(self, producer):
        self.produce, self.poll, self.flush = producer.produce, producer.poll, producer.flush
        self.list_topics = producer.list_topics

    def init_transactions(self, *_):
        pass

    begin_transaction = abort_transaction = init_transactions

    def send_offsets_to_transaction(self, offsets, *_):
        self._offsets = offsets

    def commit_transaction(self, timeout):
        self.flush(timeout)
        if self._offsets:
            self.consumer.commit(offsets=self._offsets, asynchronous=False)


def rig(traps, sabotage):
    plain_producer, plain_consumer = clients.producer, clients.consumer

    def producer(settings, overrides=None):
        if not (name := (overrides or {}).get("transactional.id")):
            return plain_producer(settings, overrides)
        is_off = sabotage == "transactions"
        inner = Untransacted(plain_producer(settings)) if is_off else plain_producer(settings, overrides)
        return Trapped(inner, traps, name.partition("dubio-")[2])

    def consumer(settings, group, overrides=None):
        made = plain_consumer(settings, group, overrides)
        if "session.timeout.ms" in (overrides or {}):
            Untransacted.consumer = made
        return made

    clients.producer, clients.consumer = producer, consumer
    if sabotage == "checkpoint":
        _ignore_checkpoints()
    if sabotage == "producer":
        _keep_producers()
    if sabotage == "spool":
        _forget_spools()


def _forget_spools():
    from dubio.serving.spool import Spool

    Spool.left_in = lambda _: ()


def _keep_producers():
    from dubio.stream.kafka import sink

    sink.SLOW, sink.ProducerLog.log = math.inf, lambda *_: None


def _ignore_checkpoints():
    from dubio.stream.profiles.engine import profiles_of
    from dubio.stream.scorer import Scorer
    from dubio.stream.state.stores import RedisStore

    def read(_, store, decider, arrivals, *rest):
        return store.read(profiles_of(decider.bundle.contract).wanted(arrivals.transactions))[0]

    write, claim, Scorer._current_state = RedisStore.write, RedisStore.claim, read
    RedisStore.write = lambda store, updates, *_: write(store, updates, {}, {})
    RedisStore.claim = lambda store, keys, bids, lifetime, **_: claim(store, keys, bids, lifetime)


def run(arguments, log, traps, sabotage):
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    rig(traps, sabotage)
    sys.exit(main(arguments))
