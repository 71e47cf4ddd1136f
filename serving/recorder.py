"""Writing answered transactions to Kafka, by way of the disk while Kafka is away or slow."""

import logging
import sqlite3
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Event

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from filelock import Timeout

from ..errors import InputError
from ..infra.kafka import clients
from ..infra.kafka.topics import Topic
from ..infra.settings import Settings
from ..stream.codecs.messages import DECISION_HEADER
from . import metrics
from .authoriser import Outgoing
from .spool import Spool

AT_ONCE = 250
PAUSE, ROUND, ORPHANS = 0.02, 1.0, 10.0
"""Seconds between looks at the spool, for Kafka to take a round of it, and between looks for others'."""
LAST_CHANCE = 5.0
"""Seconds that a replica that is stopping spends on its spool."""

_log = logging.getLogger(__name__)


class Recorder:
    """A producer, and a spool that a thread forwards. A record may be sent twice: scorers adopt the first.

    `on_recorded` is called in another thread, with the tokens that Kafka has acknowledged.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, Topic.TRANSACTIONS.named(settings)
        self._spool, self._producer = Spool.new_in(settings.spool), self._connect()
        self._producer.list_topics(self._topic, clients.PATIENCE)
        self.on_recorded: Callable[[list[bytes]], object] = lambda _: None
        self.is_away = False
        """Kafka has missed a deadline, and the spool is not yet empty again."""
        self._in_flight: set[bytes] = set()
        self._acknowledged: list[bytes] = []
        self._spooled: set[bytes] = set()
        """Those in flight that a spool holds too."""
        self._delivered: set[bytes] = set()
        """Those that can leave their spool."""
        self._unreadable: set[Path] = set()
        self._complained_at = -60.0
        metrics.AWAY.labels("kafka").set_function(lambda: self.is_away)

    def send(self, token: bytes, record: Outgoing) -> None:
        """It never waits. Whatever is not acknowledged in time must be given to `keep`."""
        self._in_flight.add(token)
        try:
            headers, report = [(DECISION_HEADER, record.header)], partial(self._report, token)
            self._producer.produce(self._topic, record.value, record.key, headers=headers, on_delivery=report)  # type: ignore[arg-type]
        except (BufferError, KafkaException) as error:
            self._in_flight.discard(token)
            self._complain(str(error))

    def keep(self, records: Mapping[bytes, Outgoing]) -> bool:
        """Put records on the disk. False if that fails."""
        self._spooled |= records.keys() & self._in_flight
        try:
            self._spool.add(records.items())
        except sqlite3.Error as error:
            self._complain(f"{self._settings.spool} cannot be written: {error}.")
            self.is_away = False  # Kafka is then the only hope
            return False
        self.is_away = True
        return True

    def keep_polling(self, stop: Event) -> None:
        while not stop.is_set():
            try:
                self._producer.poll(0.1)
            except KafkaException as error:  # a fatal one, after which a producer sends nothing
                self._complain(str(error))
                self._producer, self._in_flight = self._connect(), set()
            if self._acknowledged:
                tokens, self._acknowledged = self._acknowledged, []
                self.on_recorded(tokens)

    def keep_forwarding(self, stop: Event) -> None:
        """Its own spool, and those that stopped replicas have left in the same folder."""
        looked_at = -ORPHANS
        while not stop.wait(PAUSE):
            self._drain(self._spool, stop.is_set)
            if not self._spool.waiting:
                self.is_away = False
            if time.monotonic() > looked_at + ORPHANS and not self.is_away:
                for path in self._settings.spool.glob("*.sqlite"):
                    self._forward_orphan(path, lambda: stop.is_set() or self.is_away)
                looked_at = time.monotonic()
        given_up_at = time.monotonic() + LAST_CHANCE
        self._drain(self._spool, lambda: time.monotonic() > given_up_at)
        if self._spool.waiting:
            left, folder = self._spool.waiting, self._settings.spool
            _log.warning("%d answers wait in %s, for the next replica that starts there.", left, folder)
        self._producer.purge()
        self._spool.close()

    def _forward_orphan(self, path: Path, should_stop: Callable[[], bool]) -> None:
        """Unless its replica still runs. One that cannot be read is left for a person."""
        try:
            with suppress(Timeout), closing(Spool(path)) as spool:
                self._drain(spool, should_stop)
        except (InputError, OSError, sqlite3.Error) as error:
            if path not in self._unreadable:
                self._unreadable.add(path)
                _log.error("The answers in %s cannot be forwarded: %s", path, error)

    def _drain(self, spool: Spool, should_stop: Callable[[], bool]) -> None:
        while spool.waiting and not should_stop():
            metrics.SPOOLED.set(spool.waiting)
            try:
                records, round_ends = spool.oldest(AT_ONCE), time.monotonic() + ROUND
                self._spooled.update(records)
                for token in [
                    one for one in records if one not in self._in_flight and one not in self._delivered
                ]:
                    self.send(token, records[token])
                while not self._delivered.issuperset(records) and time.monotonic() < round_ends:
                    time.sleep(0.005)
                spool.remove(delivered := self._delivered.intersection(records))
            except sqlite3.Error as error:
                if spool is not self._spool:
                    raise
                self._complain(f"{self._settings.spool} cannot be written: {error}.")
                time.sleep(ROUND)
                continue
            self._delivered -= delivered
            self._spooled -= delivered
            if spool is self._spool and len(delivered) == len(records) < AT_ONCE:
                self.is_away = False  # Kafka keeps up again
        metrics.SPOOLED.set(self._spool.waiting)

    def _report(self, token: bytes, error: KafkaError | None, _: Message) -> None:
        if error:
            self._complain(error.str())
        else:
            self._acknowledged.append(token)
            if token in self._spooled:
                self._delivered.add(token)
        self._in_flight.discard(token)

    def _connect(self) -> Producer:
        tuning = {"linger.ms": 0, "message.timeout.ms": 60_000, "reconnect.backoff.max.ms": 1000}
        return clients.producer(self._settings, tuning)

    def _complain(self, why: str) -> None:
        if time.monotonic() > self._complained_at + 60:
            self._complained_at = time.monotonic()
            _log.warning("An answer cannot be recorded at present. %s", why)
