"""`dubio doctor`'s checks of the model, the device, the offsets and the producer. None changes anything."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import InputError
from ..infra.findings import Finding
from ..infra.kafka import clients
from ..infra.kafka.reading import watermarks
from ..infra.kafka.topic_watch import TopicWatch
from ..infra.kafka.topics import Topic
from ..infra.settings import Settings
from ..models.bundle import Bundle
from ..models.devices import Device, Precision
from ..models.fewshot.storage import load_support
from ..models.hardware import Hardware
from ..models.storage import load_bundle
from .kafka.positions import GROUP, committed, last_scored
from .kafka.sink import TRANSACTION_TIMEOUT, ProducerLog, transactional_producer
from .rollout.announcements import Listener

_SHARE = "Give the feedback service's --storage, or mount its folder here. Or run `dubio models rollback`."


@dataclass(frozen=True)
class Readable:
    """A model that loaded and that a scorer could run, with the findings of its check."""

    bundle: Bundle
    findings: list[Finding]

    @property
    def needs_redis(self) -> bool:
        return bool(self.bundle.contract.profiled)


def check_given(folder: Path) -> Readable:
    bundle = load_bundle(folder)
    bundle.require_sound()
    return Readable(
        bundle, [Finding("model", "ok", f"{folder} holds version {bundle.version}, and is whole.")]
    )


def check_announced(settings: Settings) -> Readable | list[Finding]:
    with closing(Listener(settings)) as listener:
        announced, support = listener.bundle, listener.support
    if not announced:
        return []
    try:
        bundle = announced.load()
        if support:
            load_support(support.place)
    except (InputError, OSError) as error:
        message = f"The announced version {announced.version} cannot be taken up: {str(error).rstrip('.')}."
        return [Finding("model", "failed", f"{message} {_SHARE}")]
    message = f"The announced version {bundle.version}, which scorers run, is whole in {announced.place}."
    return Readable(bundle, [Finding("model", "ok", message)])


def check_device(device: Device, precision: Precision) -> list[Finding]:
    hardware = Hardware.choose(device, precision)
    kind = str(hardware.dtype).removeprefix("torch.")
    message = f"{hardware.device} computes in {kind}."
    if device == "auto" and hardware.device.type == "cpu" and torch.cuda.is_available():
        why = "PyTorch cannot compute on the GPU that it finds: --device cuda says why."
        return [Finding("device", "warning", f"{message} {why}")]
    return [Finding("device", "ok", message)]


def check_producer(settings: Settings) -> list[Finding]:
    """Check the producer's settings, some of which are refused only for transactions.

    The producer is made, but never given an epoch.
    """
    transactional_producer(settings, ProducerLog(f"{settings.prefix}dubio-doctor"))
    return [Finding("producer", "ok", f"The settings allow transactions of {TRANSACTION_TIMEOUT} seconds.")]


def check_offsets(settings: Settings) -> list[Finding]:
    """Check that the scorers' next records still exist.

    It does not subscribe, and so neither joins the group nor causes a rebalance.
    """
    topic, group = Topic.TRANSACTIONS.named(settings), settings.prefix + GROUP
    layout, found = TopicWatch(settings, topic).layouts[topic], []
    # Else it would wait for a dead scorer's transaction to end.
    with closing(clients.consumer(settings, GROUP, {"isolation.level": "read_uncommitted"})) as observer:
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
