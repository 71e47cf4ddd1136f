"""Redis as a request may use it: briefly, and not at all while it is away. A circuit breaker."""

import logging
import time
from collections import deque
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing, suppress
from functools import partial
from threading import Event
from typing import Protocol

from confluent_kafka import KafkaException, TopicPartition

from ..errors import DubioError, OutageError
from ..infra.kafka import clients
from ..infra.kafka.topics import Topic
from ..infra.settings import Settings
from ..stream.decider import Decider
from ..stream.kafka.positions import GROUP, Offsets
from ..stream.profiles.engine import profiles_of
from ..stream.profiles.profile import Rebuilding, State
from ..stream.state.claims import DUPLICATE_WINDOW, SPARE, Lost
from ..stream.state.pending import Entry
from ..stream.state.shards import open_store
from ..stream.state.stores import Checkpoints
from . import metrics

LIFETIME = DUPLICATE_WINDOW + SPARE
MOST_UNCLAIMED = 100_000
REBUILDING = 25_000
"""Profiles that trail the scorers' offsets by more records than this are being rebuilt."""
RETRY, CHECK = 0.05, 1.0
"""Seconds between two attempts to reach Redis, and between two looks at its checkpoints."""

_log = logging.getLogger(__name__)


class SharedStore(Protocol):
    """As much of `RedisStore` as a replica uses."""

    def read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str] = (),
        partitions: Collection[int] = (),
    ) -> tuple[State, Checkpoints]: ...

    def claim(
        self, keys: Sequence[str], bids: Sequence[bytes], lifetime: int, *, pending: Sequence[Entry] = ()
    ) -> Lost | None: ...


Connect = Callable[[float], SharedStore]
"""Takes the seconds that one command may last."""


class RedisLink:
    """Requests use `store` and `trusted`, and two threads keep those true."""

    def __init__(
        self,
        settings: Settings,
        patience: float,
        decider: Callable[[], Decider],
        connect: Connect | None = None,
    ) -> None:
        self._connect = connect or partial(open_store, settings)
        self._settings, self._patience, self._decider = settings, patience, decider
        self.store: SharedStore | None = None
        """None while Redis is away."""
        self._rebuilding: set[str] = set()
        """Tables that would pass for emptier than they are."""
        self.unclaimed = deque[tuple[str, bytes]](maxlen=MOST_UNCLAIMED)
        """The key and bid of each answer that was given without Redis."""
        self._stores: tuple[SharedStore, SharedStore] | None = None
        self._committed: Offsets = {}
        self._lost, self._complained_at = Event(), -60.0

    def lose(self, why: OutageError) -> None:
        self.store = None
        self._lost.set()
        metrics.AWAY.labels("redis").set(1)
        if time.monotonic() > self._complained_at + 60:
            self._complained_at = time.monotonic()
            _log.warning("Deciding without profiles until Redis answers in time. %s", why)

    def trusted(self, state: State | None, decider: Decider) -> State | None:
        """None while the model's profiles are being rebuilt. A rule's new counter is only unknown itself."""
        if state is None or not (rebuilding := self._rebuilding):
            return state
        if rebuilding & profiles_of(decider.bundle.contract).traffic.keys():
            return None
        return state | {table: Rebuilding(state[table]) for table in rebuilding & state.keys()}

    def check(self) -> None:
        """Connect if need be, and claim what was answered meanwhile."""
        self._lost.clear()
        try:
            self._stores = self._stores or (self._connect(1), self._connect(self._patience))
            own, of_requests = self._stores
            tables, committed = profiles_of(self._decider().contract).traffic, self._committed
            checkpoints = own.read({}, tables, committed)[1].items()
            self._rebuilding = {table for table, reached in checkpoints if _is_rebuilding(reached, committed)}
            while some := [self.unclaimed[at] for at in range(min(len(self.unclaimed), 500))]:
                own.claim([key for key, _ in some], [bid for _, bid in some], LIFETIME)
                for _ in some:
                    self.unclaimed.popleft()
            if not self.store:
                of_requests.claim([], [], LIFETIME)  # so that no request waits for a connection or the script
                self.store = of_requests
            metrics.AWAY.labels("redis").set(self.trusted({}, self._decider()) is None)
        except OutageError as outage:
            self.lose(outage)

    def keep_checking(self, stop: Event) -> None:
        while not stop.wait(RETRY):
            self.check()
            if self.store:
                self._lost.wait(CHECK)

    def follow_scorers(self, stop: Event) -> None:
        """Apart from the checks, since Kafka may be away too."""
        topic = Topic.TRANSACTIONS.named(self._settings)
        with closing(clients.consumer(self._settings, GROUP, {"log_level": 0})) as group:
            while not stop.is_set():
                with suppress(KafkaException, DubioError):
                    places = [
                        TopicPartition(topic, p)
                        for p in group.list_topics(topic, CHECK).topics[topic].partitions
                    ]
                    committed = {
                        one.partition: one.offset for one in group.committed(places, CHECK) if one.offset > 0
                    }
                    # A scorer writes to Redis a moment after its commit.
                    stop.wait(CHECK)
                    self._committed = committed
                stop.wait(CHECK)


def _is_rebuilding(reached: Offsets, committed: Offsets) -> bool:
    return not all(reached.values()) or sum(committed.values()) - sum(reached.values()) > REBUILDING
