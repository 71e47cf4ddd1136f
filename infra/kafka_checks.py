"""Whether the brokers, the topics and a group's offsets are as Dubio needs them. Nothing is changed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing

from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (  # type: ignore[attr-defined]
    ClusterMetadata,
    ConfigResource,
    OffsetSpec,
    ResourceType,
    TopicMetadata,
)

from . import kafka
from .findings import Finding
from .settings import Settings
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
        return [*found, Finding("broker", "skipped", "Its settings need DescribeConfigs on the cluster.")]
    return found + [Finding("broker", "warning", fault) for fault in broker_faults(*configs.values())]


def broker_faults(config: Mapping[str, str]) -> Iterator[str]:
    """A hosted broker may not show a setting, which is then not judged."""
    needed = RETENTION_DAYS * 24 * 60
    if (minutes := int(config.get("offsets.retention.minutes", needed))) < needed:
        yield (
            f"offsets.retention.minutes is {minutes}: scorers stopped for longer would lose their place, and "
            f"decide all again. Set it to {2 * needed} on the brokers."
        )
    if (interval := int(config.get(ABORT_INTERVAL, 0))) > 2000:
        yield (
            f"{ABORT_INTERVAL} is {interval}: a dead scorer holds up every reader that much longer. "
            "Set it to 1000 on the brokers."
        )


def check_topics(settings: Settings, cluster: ClusterMetadata) -> list[Finding]:
    names = {topic.named(settings): topic for topic in Topic}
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
        found.insert(0, Finding("topics", "ok", f"All {len(names)} are there."))
    if len(configs) < len(present):
        found.append(Finding("topics", "skipped", "Their settings need DescribeConfigs on each."))
    return found


def topic_faults(
    topic: Topic, layout: TopicMetadata | None, config: Mapping[str, str]
) -> Iterator[tuple[bool, str]]:
    """Each with whether it keeps Dubio from working."""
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


def check_offsets(settings: Settings, cluster: ClusterMetadata, group: str) -> list[Finding]:
    """It does not subscribe, and so neither joins the group nor causes a rebalance."""
    admin, topic = kafka.admin(settings), Topic.TRANSACTIONS.named(settings)
    places = [TopicPartition(topic, partition) for partition in cluster.topics[topic].partitions]
    # Else it would wait for a dead scorer's transaction to end.
    with closing(kafka.consumer(settings, group, {"isolation.level": "read_uncommitted"})) as observer:
        answers, group = kafka.committed(observer, places), settings.prefix + group
    if not (nexts := {place.partition: place.offset for place in answers if place.offset >= 0}):
        return [Finding("offsets", "ok", f"{group} has none yet: scorers will start at the oldest record.")]

    def bounds(which: OffsetSpec) -> dict[int, int]:
        found = admin.list_offsets(dict.fromkeys(places, which), request_timeout=_PATIENCE)
        return {place.partition: answer.result().offset for place, answer in found.items()}

    firsts, ends = bounds(OffsetSpec.earliest()), bounds(OffsetSpec.latest())  # type: ignore[no-untyped-call]
    lost = [
        f"Partition {p} of {topic} runs from offset {firsts[p]} to {ends[p]}, but {offset} is next. "
        f"To go on without what is lost, stop the scorers and reset {group} with kafka-consumer-groups."
        for p, offset in sorted(nexts.items())
        if not firsts[p] <= offset <= ends[p]
    ]
    lag = sum(ends[p] - nexts.get(p, firsts[p]) for p in ends)
    well = Finding("offsets", "ok", f"The scorers' next records are all there. Waiting: {lag:,}.")
    return [Finding("offsets", "failed", fault) for fault in lost] or [well]


def _configs(settings: Settings, kind: ResourceType, names: Iterable[str]) -> dict[str, dict[str, str]]:
    """Of those that this user may see."""
    admin, found = kafka.admin(settings), {}
    resources = [ConfigResource(kind, name) for name in names]
    answers = admin.describe_configs(resources, request_timeout=_PATIENCE) if resources else {}
    for resource, answer in answers.items():
        try:
            found[resource.name] = {key: entry.value for key, entry in answer.result().items() if entry.value}
        except KafkaException as error:
            if error.args[0].code() not in _DENIED:
                raise
    return found
