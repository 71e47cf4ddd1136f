"""`dubio doctor`'s checks of the brokers' and the topics' configuration. Nothing is changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ClusterMetadata,
    ConfigResource,
    ResourceType,
    TopicMetadata,
)

from ..findings import Finding
from ..settings import Settings
from . import clients
from .topics import RETENTION_DAYS, Topic

ABORT_INTERVAL = "transaction.abort.timed.out.transaction.cleanup.interval.ms"

_PATIENCE = 4.0
_DAY = 24 * 3600 * 1000
_DENIED = KafkaError.CLUSTER_AUTHORIZATION_FAILED, KafkaError.TOPIC_AUTHORIZATION_FAILED


def check_broker(settings: Settings, cluster: ClusterMetadata) -> list[Finding]:
    found = [
        Finding("broker", "ok", f"Kafka answers at {settings.bootstrap}. Brokers: {len(cluster.brokers)}.")
    ]
    if not (configs := _configs(settings, ResourceType.BROKER, [str(min(cluster.brokers))])):
        found.append(Finding("broker", "skipped", "Its settings need DescribeConfigs on the cluster."))
    config = next(iter(configs.values()), {})
    return found + [Finding("broker", "warning", fault) for fault in broker_faults(config)]


def broker_faults(config: Mapping[str, str]) -> Iterator[str]:
    """The problems in a broker's settings. A hosted broker may not show a setting."""
    needed = RETENTION_DAYS * 24 * 60
    if int(minutes := config.get("offsets.retention.minutes", 0)) < needed:
        yield (
            f"offsets.retention.minutes is {minutes or 'not shown, and 7 days unless it was set'}: Kafka "
            "forgets the place of a group that stops for longer. Scorers then find theirs in `scored`, but "
            f"your own readers of the decisions may start over. Set it to {2 * needed} on the brokers."
        )
    if (interval := int(config.get(ABORT_INTERVAL, 0))) > 2000:
        yield (
            f"{ABORT_INTERVAL} is {interval}: a dead scorer holds up every reader that much longer. "
            "Set it to 1000 on the brokers."
        )


def check_topics(settings: Settings, cluster: ClusterMetadata) -> list[Finding]:
    names = {topic.named(settings): topic for topic in Topic}
    if lacks_step_up := (challenge := Topic.CHALLENGE.named(settings)) not in cluster.topics:
        del names[challenge]
    present = [name for name in names if name in cluster.topics]
    configs = _configs(settings, ResourceType.TOPIC, present)
    # Topics are mostly set up alike, so each fault is told once, with all that have it.
    faults = defaultdict[tuple[bool, str], list[str]](list)
    for name, topic in names.items():
        for fault in topic_faults(topic, cluster.topics.get(name), configs.get(name, {})):
            faults[fault].append(name)
    found = [
        Finding("topics", "failed" if is_grave else "warning", f"{', '.join(culprits)}: {fault}")
        for (is_grave, fault), culprits in faults.items()
    ]
    if len(present) == len(names):
        aside = f" --challenge would need {challenge} too." * lacks_step_up
        found.insert(0, Finding("topics", "ok", f"All {len(names)} are there.{aside}"))
    if len(configs) < len(present):
        found.append(Finding("topics", "skipped", "Their settings need DescribeConfigs on each."))
    return found


def topic_faults(
    topic: Topic, layout: TopicMetadata | None, config: Mapping[str, str]
) -> Iterator[tuple[bool, str]]:
    """The problems of a topic, each with whether it keeps Dubio from working."""
    if layout is None:
        yield True, "missing, or hidden by ACLs. Run `dubio topics`, or check --prefix."
        return
    partitions, least = layout.partitions.values(), int(config.get("min.insync.replicas", 1))
    copies = min((len(partition.replicas) for partition in partitions), default=0)
    if layout.error or any(partition.leader < 0 for partition in partitions):
        yield True, "a partition has no leader. Bring its brokers back."
    elif copies < least:
        yield True, f"min.insync.replicas is {least}, above the {copies} copies. Lower it, or add replicas."
    elif any(len(partition.isrs) < least for partition in partitions):
        yield True, "fewer replicas are in sync than min.insync.replicas. Bring their brokers back."
    elif any(len(partition.isrs) < len(partition.replicas) for partition in partitions):
        yield False, "a replica is out of sync. Bring its broker back."
    elif copies == 1:
        yield False, "one copy, which is lost with its broker. In production, use 3 replicas."
    elif config and least == 1:
        yield False, "a write that one broker has is confirmed. Set min.insync.replicas=2, with 3 replicas."
    elif copies == least:
        yield False, "writes stop whenever a broker is away. Keep more replicas than min.insync.replicas."
    if config:
        yield from _retention_faults(topic, config)


def _retention_faults(topic: Topic, config: Mapping[str, str]) -> Iterator[tuple[bool, str]]:
    policy, kept = config.get("cleanup.policy", ""), int(config.get("retention.ms", -1))
    if topic is Topic.MODELS:
        if "delete" in policy and kept >= 0:
            yield True, "retention will remove the announced model. Set cleanup.policy=compact."
    elif "compact" in policy:
        yield True, "compaction keeps only the last record of each key. Set cleanup.policy=delete."
    elif topic is Topic.TRANSACTIONS:
        if 0 <= kept < (needed := RETENTION_DAYS * _DAY):
            yield False, f"kept {kept / _DAY:.3g} days, too few to rebuild cards. Set retention.ms={needed}."
        if int(config.get("retention.bytes", -1)) >= 0:
            yield False, "retention.bytes may remove what is needed to rebuild cards. Set it to -1."


def retentions(settings: Settings) -> dict[str, int | None]:
    """How long each topic with payments keeps a record at most: its retention, and its segment's time."""
    existing, kept = clients.cluster(settings).topics, {}
    names = [
        name for topic in Topic if topic is not Topic.MODELS and (name := topic.named(settings)) in existing
    ]
    configs = _configs(settings, ResourceType.TOPIC, names)
    for name in names:
        retention, segment = (
            int(configs.get(name, {}).get(key, -1)) for key in ("retention.ms", "segment.ms")
        )
        kept[name] = retention + max(segment, 0) if 0 <= retention < 2**40 else None
    return kept


def _configs(settings: Settings, kind: ResourceType, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Of those that this user may see."""
    admin, found = clients.admin(settings), {}
    resources = [ConfigResource(kind, name) for name in names]
    answers = admin.describe_configs(resources, request_timeout=_PATIENCE) if resources else {}
    for resource, answer in answers.items():
        try:
            found[resource.name] = {key: entry.value for key, entry in answer.result().items() if entry.value}
        except KafkaException as error:
            if error.args[0].code() not in _DENIED:
                raise
    return found
