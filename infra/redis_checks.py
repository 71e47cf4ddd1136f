"""Whether Redis is as Dubio needs it. Nothing is changed."""

from collections.abc import Iterator, Mapping
from typing import Any, cast

from redis.exceptions import NoPermissionError

from .findings import Finding
from .redis import address, connect, explained
from .settings import Settings

_NEARLY_FULL = 0.9


def check_redis(settings: Settings) -> list[Finding]:
    with connect(settings) as client, explained(client):
        answers = Finding("redis", "ok", f"Redis answers at {address(client)}.")
        try:
            # INFO, because hosted servers forbid CONFIG.
            info = cast(dict[str, Any], client.info())
        except NoPermissionError:
            return [answers, Finding("redis", "skipped", "Its settings need the INFO command.")]
    return [answers, *redis_faults(info)]


def redis_faults(info: Mapping[str, Any]) -> Iterator[Finding]:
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
    if info.get("cluster_enabled"):
        yield Finding(
            "redis", "failed", "It is a Redis Cluster, which cannot write a batch at once. Use one server."
        )
