"""The Redis client."""

from collections.abc import Iterator
from contextlib import contextmanager

from redis import Redis, RedisError
from redis.backoff import ExponentialWithJitterBackoff
from redis.retry import Retry

from ..errors import InputError, OutageError
from .settings import Settings


def connect(settings: Settings) -> Redis:
    """A client that has answered, and that rides out a few seconds without its server."""
    retry = Retry(ExponentialWithJitterBackoff(base=0.05, cap=2), retries=8)
    try:
        client = Redis.from_url(settings.redis, retry=retry, socket_connect_timeout=1, socket_timeout=10)
    except ValueError as error:
        # Not the URL itself, which may hold a password.
        raise InputError("--redis is not a URL such as redis://127.0.0.1:6379.") from error
    with explained(client):
        client.ping()
    return client


@contextmanager
def explained(client: Redis) -> Iterator[None]:
    """Turn a failure of Redis into a sentence that names the server."""
    try:
        yield
    except RedisError as error:
        place = client.get_connection_kwargs()
        address = place.get("path") or f"{place.get('host')}:{place.get('port', 6379)}"
        raise OutageError(
            f"Redis at {address} fails ({error}). Start one with `dubio up`, or name yours with --redis."
        ) from error
