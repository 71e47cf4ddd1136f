"""How Kafka and Redis are set up and started.

Each recipe is one command, run in the server's own folder with relative paths, so that it is the same on
the host and in a container.
"""

import shlex
from base64 import urlsafe_b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from confluent_kafka import KafkaException
from redis import Redis, RedisError

from ..kafka import clients
from ..settings import Settings
from .ports import LOOPBACK
from .programs import KAFKA_VERSION, kafka_class_path, require

_BROKER = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "data",
    "auto.create.topics.enable": "false",
    # One node holds one copy, and 50 partitions of each internal topic would only slow its start.
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 2,
    # Longer than `transactions` is kept: a scorer whose offsets were forgotten would decide it all again.
    "offsets.retention.minutes": 70 * 24 * 60,
    "group.initial.rebalance.delay.ms": 0,
    # A dead scorer's open transaction stalls every reader until the broker aborts it.
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # The default would take a quarter of the heap.
    "log.cleaner.dedupe.buffer.size": 16 * 1024 * 1024,
}


@dataclass(frozen=True)
class Recipe:
    """How to start one server, natively or in a container, and how to tell that it answers."""

    name: str
    image: str
    folder: Path
    port: int
    command: list[str]
    answers: Callable[[], bool]


def kafka_recipe(
    folder: Path,
    port: int,
    controller_port: int,
    *,
    in_container: bool,
    overrides: Mapping[str, object] | None = None,
    cluster_id: str | None = None,
) -> Recipe:
    """One KRaft node that is both broker and controller. Writes its `server.properties`."""
    class_path = "/opt/kafka/libs/*" if in_container else kafka_class_path()
    controller = f"{LOOPBACK}:{controller_port}"
    properties = _BROKER | {
        "listeners": f"PLAINTEXT://{_interface(in_container)}:{port},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://{LOOPBACK}:{port},CONTROLLER://{controller}",
        # A static quorum is not stored with the data, so the ports may differ at the next start.
        "controller.quorum.voters": f"1@{controller}",
        **(overrides or {}),
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "server.properties").write_text("".join(f"{k}={v}\n" for k, v in properties.items()))

    java = ["java", "-cp", class_path, "-Xmx512m", "-Djava.net.preferIPv4Stack=true", "-Dlog4j2.level=WARN"]
    command = [*java, "kafka.Kafka", "server.properties"]
    if not (folder / "data" / "meta.properties").exists():
        storage = [*java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool"]
        identity = f"--cluster-id={cluster_id or new_cluster_id()}"
        formatting = [*storage, "format", "--config=server.properties", identity]
        command = ["sh", "-c", f"{shlex.join(formatting)} && exec {shlex.join(command)}"]
    image = f"apache/kafka:{KAFKA_VERSION}"
    return Recipe("Kafka", image, folder, port, command, lambda: _kafka_answers(port))


def redis_recipe(folder: Path, port: int, *, in_container: bool) -> Recipe:
    """A Redis that logs every write and never evicts a card."""
    if not in_container:
        require("redis-server")
    folder.mkdir(parents=True, exist_ok=True)
    command = [
        *("redis-server", "--bind", _interface(in_container), "--port", str(port)),
        *("--appendonly", "yes", "--save", "", "--maxmemory-policy", "noeviction"),
    ]
    return Recipe("Redis", "redis:7.2", folder, port, command, lambda: _redis_answers(port))


def _interface(in_container: bool) -> str:
    # A published port arrives at the container's own address, not at its loopback.
    return "0.0.0.0" if in_container else LOOPBACK


def new_cluster_id() -> str:
    return urlsafe_b64encode(uuid4().bytes).decode().rstrip("=")


def _kafka_answers(port: int) -> bool:
    try:
        return bool(clients.admin(Settings(bootstrap=f"{LOOPBACK}:{port}")).list_topics(timeout=0.5).brokers)
    except KafkaException:
        return False


def _redis_answers(port: int) -> bool:
    try:
        with Redis.from_url(f"redis://{LOOPBACK}:{port}", socket_timeout=1) as client:
            return bool(client.ping())
    except RedisError:
        return False
