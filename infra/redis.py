"""The Redis client, and `dubio doctor`'s check that the server is set up as Dubio needs it."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from typing import Any
from urllib.parse import urlsplit

from redis import AuthenticationError, ConnectionPool, Redis, RedisError, ResponseError, SSLConnection
from redis.backoff import ExponentialWithJitterBackoff, NoBackoff
from redis.connection import parse_url
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import (
    AskError,
    BusyLoadingError,
    ClusterCrossSlotError,
    ClusterDownError,
    NoPermissionError,
    ReadOnlyError,
    TryAgainError,
)
from redis.retry import Retry

from ..errors import InputError, OutageError
from .findings import Finding
from .redis_discovery import (
    Finder,
    FollowingConnection,
    FollowingSSLConnection,
    SentinelFinder,
    SlotFinder,
    Topology,
)
from .secret_files import read_password
from .settings import Settings

_AFTER_A_FAILOVER: list[type[Exception]] = [ReadOnlyError, AskError, TryAgainError, ClusterDownError]
"""The old primary keeps its connections. These close them, and only a new one looks for the primary again."""

_NEARLY_FULL = 0.9

SHARDS = 16
TAGS = [
    next(tag for tag in map(str, count()) if key_slot(tag.encode()) * SHARDS // REDIS_CLUSTER_HASH_SLOTS == n)
    for n in range(SHARDS)
]
"""One hash tag in each sixteenth of a cluster's slots, so that equal ranges of slots have equal loads."""


class LoadingError(OutageError):
    """Redis is still reading its files. The address is right, so even a service that is starting waits."""


def connect(settings: Settings, patience: float | None = None, tag: str = "") -> Redis:
    """A client of a server that has answered. It rides out a few seconds without that server.

    With a `patience` in seconds, it tries each command once, and for no longer. In a cluster, its server is
    the primary of the keys with this hash `tag`.
    """
    topology, options = _parsed(settings)
    try:
        # One try, so that a wrong address is not taken for a short outage.
        with _following(topology, tag, options | _once(3, 5), 3) as probe, explained(probe):
            probe.ping()
    except TypeError as error:
        raise InputError(
            f"--redis has an option that is unknown, or that needs rediss:// ({error}). Fix the URL."
        ) from None
    if patience:
        return _following(topology, tag, options | _once(patience, patience), patience)
    retry = Retry(ExponentialWithJitterBackoff(base=0.05, cap=2), retries=8)
    retry.update_supported_errors(_AFTER_A_FAILOVER)
    usual = {"retry": retry, "socket_connect_timeout": 1, "socket_timeout": 10}
    return _following(topology, tag, usual | options, 1)


def is_cluster(settings: Settings) -> bool:
    return _parsed(settings)[0].kind == "cluster"


def tags_of(settings: Settings) -> list[str]:
    """The hash tags of a cluster's shards. One Redis is one shard, without a tag."""
    return TAGS if is_cluster(settings) else [""]


def address(client: Redis) -> str:
    place = client.get_connection_kwargs()
    named = place.get("finder") or place.get("path")
    return str(named or f"{place.get('host', 'localhost')}:{place.get('port', 6379)}")


@contextmanager
def explained(client: Redis) -> Iterator[None]:
    """Turn a failure of Redis into a sentence that names the server."""
    try:
        yield
    except BusyLoadingError:
        raise LoadingError(f"Redis at {address(client)} is still loading its data. Try again soon.") from None
    except RedisError as error:
        fault, remedy = _diagnosis(error)
        reason, password = str(error).rstrip("."), client.get_connection_kwargs().get("password")
        # A server that does not know a command quotes its arguments.
        if password and isinstance(error, ResponseError):
            reason = reason.partition(", with args beginning")[0].replace(password, "***")
        raise OutageError(f"Redis at {address(client)} {fault} ({reason}). {remedy}") from None


def check_redis(settings: Settings) -> list[Finding]:
    if not settings.has_redis:
        return [Finding("redis", "skipped", "--redis is none.")]
    found: dict[str, list[Finding]] = {}
    for tag in tags_of(settings):
        with connect(settings, tag=tag) as client, explained(client):
            client.ping()
            if (server := address(client)) not in found:
                found[server] = _check_server(client, is_cluster(settings))
    return list(dict.fromkeys(finding for own in found.values() for finding in own))


def _check_server(client: Redis, as_cluster: bool) -> list[Finding]:
    answers = Finding("redis", "ok", f"Redis answers at {address(client)}.")
    try:
        # INFO, because hosted servers forbid CONFIG.
        info = client.info()
    except NoPermissionError:
        return [answers, Finding("redis", "skipped", "Its settings need the INFO command.")]
    found = [answers, *redis_faults(info, as_cluster)]
    if "finder" in client.get_connection_kwargs() and not info.get("connected_slaves"):
        found.append(Finding("redis", "warning", f"{address(client)} has no replica to fail over to."))
    return found


def redis_faults(info: Mapping[str, Any], as_cluster: bool = False) -> Iterator[Finding]:
    limit, policy = info.get("maxmemory", 0), info.get("maxmemory_policy", "noeviction")
    if policy != "noeviction":
        yield Finding(
            "redis",
            "failed" if limit else "warning",
            f"maxmemory-policy is {policy}: a card evicted at maxmemory would pass for a new one, unnoticed. "
            "Set it to noeviction.",
        )
    if limit and (share := info.get("used_memory", 0) / limit) > _NEARLY_FULL:
        message = f"It has used {share:.0%} of maxmemory, and scorers stop when it is full. Raise maxmemory."
        yield Finding("redis", "failed" if share >= 1 else "warning", message)
    if info.get("role") == "slave":
        yield Finding("redis", "failed", "It is a replica. Name the primary in --redis.")
    if info.get("cluster_enabled") and not as_cluster:
        yield Finding("redis", "failed", "It is a Redis Cluster. Start --redis with redis+cluster://.")


def _diagnosis(error: RedisError) -> tuple[str, str]:
    if isinstance(error, AuthenticationError):
        return "refuses the user name or password", "Check --redis-password-file, and the user in --redis."
    if isinstance(error, NoPermissionError):
        return "does not permit this", "Widen the user's ACL."
    if isinstance(error, ReadOnlyError):
        return "is a replica", "Name the primary in --redis, by a name that follows a failover."
    if isinstance(error, ClusterDownError | TryAgainError):
        return "is a cluster that cannot serve all keys now", "Wait for its failover or its resharding."
    if isinstance(error, AskError | ClusterCrossSlotError):
        return "is one node of a cluster", "Unless it is resharding, start --redis with redis+cluster://."
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            "shows a certificate that is not trusted, or is for another host name",
            "Name its authority with ?ssl_ca_certs=FILE in --redis, and the host as the certificate does.",
        )
    if any(sign in str(error) for sign in ("ALERT_CERTIFICATE", "ALERT_UNKNOWN_CA", "alert certificate")):
        return "refuses this client's certificate", "Check ssl_certfile and ssl_keyfile in --redis."
    if isinstance(error, ResponseError):
        return "refuses a command", "`dubio doctor` checks its settings."
    if any(sign in str(error) for sign in ("SSL", "reset by peer", "closed by server", "Timeout")):
        return "does not answer", "Check the address in --redis, which starts with rediss:// only for TLS."
    return "fails", "Start one with `dubio up`, or name yours with --redis."


def _parsed(settings: Settings) -> tuple[Topology, dict[str, Any]]:
    if not settings.has_redis:
        raise InputError("Profiles and the counters of rules need Redis, and --redis is none. Give its URL.")
    try:
        topology = Topology.of(settings.redis)
        options: dict[str, Any] = parse_url(topology.url)  # type: ignore[no-untyped-call]
        url = urlsplit(topology.url)
        # The start of a password that holds / ? or # would be taken for the address, and be shown as that.
        if url.scheme != "unix" and "@" in url.path + url.query + url.fragment:
            raise ValueError
    except ValueError:
        raise InputError(
            "--redis is not a URL such as redis://127.0.0.1:6379, redis+cluster://HOST:PORT,HOST:PORT "
            "or redis+sentinel://HOST:PORT,HOST:PORT/NAME. "
            "Percent-encode a password in it, or use --redis-password-file."
        ) from None
    if settings.redis_password_file:
        options["password"] = read_password(settings.redis_password_file, "--redis-password-file")
    if options.get("connection_class") is SSLConnection:
        _require_certificates(options)
    return topology, options


def _require_certificates(options: dict[str, Any]) -> None:
    """Else a missing file would be reported as a failure to connect."""
    context, name = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "ssl_ca_certs"
    try:
        if name in options:
            context.load_verify_locations(options[name])
        if (name := "ssl_certfile") in options:
            context.load_cert_chain(
                options[name], options.get("ssl_keyfile"), options.get("ssl_password", "")
            )
    except OSError as error:
        raise InputError(
            f"{name}={options[name]} in --redis is not a usable certificate in PEM form: {error.strerror}."
        ) from None


def _once(to_connect: float, to_answer: float) -> dict[str, Any]:
    (retry := Retry(NoBackoff(), retries=0)).update_supported_errors(_AFTER_A_FAILOVER)
    return {"retry": retry, "socket_connect_timeout": to_connect, "socket_timeout": to_answer}


def _following(topology: Topology, tag: str, options: dict[str, Any], patience: float) -> Redis:
    """A client of the primary. A node that is asked for it has `patience` seconds to tell."""
    if topology.kind == "server":
        return _client(options)

    def dial(**own: object) -> Redis:
        return _client(options | _once(patience, patience) | own)

    finder: Finder = (
        SlotFinder(topology.nodes, dial, tag)
        if topology.kind == "cluster"
        else SentinelFinder(topology.nodes, dial, topology.name)
    )
    kind = FollowingSSLConnection if options.get("connection_class") is SSLConnection else FollowingConnection
    return _client(options | {"connection_class": kind, "finder": finder})


def _client(options: dict[str, Any]) -> Redis:
    return Redis.from_pool(ConnectionPool(**options))
