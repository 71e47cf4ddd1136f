"""Whether a scorer could go on where the last one stopped, and write. Nothing is changed."""

from contextlib import closing

from ..infra import kafka
from ..infra.findings import Finding
from ..infra.reader import watermarks
from ..infra.settings import Settings
from ..infra.topic_watch import TopicWatch
from ..infra.topics import Topic
from .positions import GROUP, committed, last_scored
from .sink import TRANSACTION_TIMEOUT, ProducerLog, transactional_producer


def check_producer(settings: Settings) -> list[Finding]:
    """Some settings are refused only for transactions. The producer is made, and never given an epoch."""
    transactional_producer(settings, ProducerLog(f"{settings.prefix}dubio-doctor"))
    return [Finding("producer", "ok", f"The settings allow transactions of {TRANSACTION_TIMEOUT} seconds.")]


def check_offsets(settings: Settings) -> list[Finding]:
    """It does not subscribe, and so neither joins the group nor causes a rebalance."""
    topic, group = Topic.TRANSACTIONS.named(settings), settings.prefix + GROUP
    layout, found = TopicWatch(settings, topic).layouts[topic], []
    # Else it would wait for a dead scorer's transaction to end.
    with closing(kafka.consumer(settings, GROUP, {"isolation.level": "read_uncommitted"})) as observer:
        nexts = committed(observer, topic, layout.id, range(layout.partitions))
    if not nexts:
        if not (nexts := last_scored(settings, layout) or {}):
            return [
                Finding("offsets", "ok", f"{group} has none yet: scorers will start at the oldest record.")
            ]
        found.append(Finding("offsets", "warning", f"{group} has lost them. A scorer will restore them."))

    held = watermarks(settings, topic)
    lost = [
        f"Partition {p} of {topic} runs from offset {first} to {end}, but {nexts[p]} is next. "
        f"To go on without what is lost, stop the scorers and reset {group} with kafka-consumer-groups."
        for p, (first, end) in sorted(held.items())
        if not first <= nexts.get(p, first) <= end
    ]
    lag = sum(end - nexts.get(p, first) for p, (first, end) in held.items())
    well = Finding("offsets", "ok", f"The scorers' next records are all there. Waiting: {lag:,}.")
    return found + ([Finding("offsets", "failed", fault) for fault in lost] or [well])
