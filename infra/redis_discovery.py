"""Finding the primary through Sentinel, or the primary of one slot of a Redis Cluster.

A connection asks anew each time that it opens, and any sign of a failover closes it. So one plain client,
with its timeouts and retries, follows its primary. redis-py's cluster client would instead look for the
new one inside a command, for longer than an authorisation can wait.
"""

import random
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

from redis import AuthenticationError, Connection, ConnectionError, Redis, SSLConnection, TimeoutError
from redis.crc import key_slot

Address = tuple[str, int]
Dial = Callable[..., Redis]
"""Gives a client that tries once. Its keywords replace those of the URL."""

_URL = re.compile(
    r"(?P<scheme>rediss?)\+(?P<kind>cluster|sentinel)://(?P<user>[^/?#]*@)?(?P<nodes>[^/?#@]+)"
    r"(?P<path>/[^?#@]*)?(?P<query>\?[^#@]*)?"
)
_NODE = re.compile(r"(?:\[([0-9a-fA-F:]+)\]|([\w.-]+))(?::(\d{1,5}))?")


class Topology(NamedTuple):
    """What a URL says beyond the options of one server.

    >>> Topology.of("rediss+sentinel://ana@a,[::1]:5000/fraud/2")
    Topology(kind='sentinel', url='rediss://ana@primary/2', nodes=[('a', 26379), ('::1', 5000)], name='fraud')
    """

    kind: Literal["server", "cluster", "sentinel"]
    url: str
    nodes: Sequence[Address] = ()
    name: str = ""
    """Under which the sentinels know the primary."""

    @classmethod
    def of(cls, url: str) -> Self:
        """Raises `ValueError`, which does not quote the URL."""
        if not (parts := _URL.fullmatch(url)):
            return cls("server", url)
        is_cluster = parts["kind"] == "cluster"
        name, _, database = (parts["path"] or "").strip("/").partition("/")
        nodes = [_NODE.fullmatch(node) for node in parts["nodes"].split(",")]
        if not all(nodes) or (name not in ("", "0") if is_cluster else not name):
            raise ValueError
        port = 6379 if is_cluster else 26379
        return cls(
            "cluster" if is_cluster else "sentinel",
            f"{parts['scheme']}://{parts['user'] or ''}primary/{database}{parts['query'] or ''}",
            [(node[1] or node[2], int(node[3] or port)) for node in filter(None, nodes)],
            name,
        )


class Finder(ABC):
    """Asks some nodes for a primary, in random order, so that no stale one has the last word."""

    def __init__(self, nodes: Sequence[Address], dial: Dial) -> None:
        self._named, self._nodes, self._dial = nodes, nodes, dial
        self.found: Address | None = None

    def __str__(self) -> str:
        return ",".join(f"{host}:{port}" for host, port in ([self.found] if self.found else self._named))

    def find(self) -> Address:
        self.found, failures = None, list[Exception]()
        for host, port in random.sample(self._nodes, len(self._nodes)):
            try:
                self.found = found = self._ask(host, port)
            except (ConnectionError, TimeoutError) as error:
                failures.append(error)
            else:
                return found
        # What a node has answered tells more than another's silence.
        raise min(failures, key=lambda error: isinstance(error.__context__, OSError))

    @abstractmethod
    def _ask(self, host: str, port: int) -> Address: ...


class SentinelFinder(Finder):
    def __init__(self, nodes: Sequence[Address], dial: Dial, name: str) -> None:
        super().__init__(nodes, dial)
        self._name = name

    def _ask(self, host: str, port: int) -> Address:
        """Sentinels have the primary's user and password, or none."""
        try:
            found = self._primary(host=host, port=port)
        except AuthenticationError:
            found = self._primary(host=host, port=port, username=None, password=None)
        if not found:
            raise ConnectionError(f'the sentinels know no primary called "{self._name}"')
        return found[0].decode(), int(found[1])

    def _primary(self, **options: object) -> Any:
        with self._dial(db=0, **options) as sentinel:
            return _command(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self._name)


class SlotFinder(Finder):
    """It learns of the other nodes from each answer, and so outlives those that the URL names."""

    def __init__(self, nodes: Sequence[Address], dial: Dial, tag: str) -> None:
        super().__init__(nodes, dial)
        self._slot = key_slot(tag.encode())

    def _ask(self, host: str, port: int) -> Address:
        with self._dial(host=host, port=port) as node:
            ranges = _command(node, "CLUSTER", "SLOTS")
        # The primary comes first. A node without a name is on the host that was asked.
        holders = {
            range(first, last + 1): [(node[0].decode() if node[0] else host, node[1]) for node in nodes]
            for first, last, *nodes in ranges
        }
        self._nodes = list({*self._named, *(node for nodes in holders.values() for node in nodes)})
        for slots, (primary, *_) in holders.items():
            if self._slot in slots:
                return primary
        raise ConnectionError(f"no node of the cluster serves slot {self._slot}")


class FollowingConnection(Connection):
    """A connection to whichever server its finder names when it opens."""

    def __init__(self, finder: Finder, **options: Any) -> None:
        super().__init__(**options)  # type: ignore[no-untyped-call]
        self._finder = finder

    def _connect(self) -> Any:
        self.host, self.port = self._finder.find()
        return super()._connect()  # type: ignore[no-untyped-call]


class FollowingSSLConnection(FollowingConnection, SSLConnection):
    """The same over TLS. The certificate must be for the name that the finder gives."""


def _command(client: Redis, *words: str) -> Any:
    return client.execute_command(*words)  # type: ignore[no-untyped-call]
