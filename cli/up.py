"""`dubio up`"""

import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..infra.settings import HOME, KAFKA_PORT, REDIS_PORT, Settings
from .options import Count, Port


def up(
    *,
    home: Path = HOME,
    kafka_port: Port = KAFKA_PORT,
    redis_port: Port = REDIS_PORT,
    prefix: str = "",
    partitions: Count | None = None,
    native: bool = False,
) -> None:
    """Run Kafka and Redis on this machine, with Dubio's topics, until stopped.

    Prints `ready` once both answer. They listen on 127.0.0.1 only, and their data survives a restart.

    Example: `dubio up --kafka-port 19092 --redis-port 16379`

    Parameters
    ----------
    home
        The folder for what Dubio keeps on disk.
    kafka_port
        Kafka's port.
    redis_port
        Redis's port.
    prefix
        Put before the name of every topic, such as `staging.`.
    partitions
        Partitions of each new topic, and so the most scorers that can share the work. 6 unless given.
    native
        Run Java and `redis-server` even where a Docker engine runs.
    """
    from ..infra.kafka.topics import PARTITIONS, create_topics
    from ..infra.local import local_servers

    names = Settings(prefix=prefix)
    with suppress(KeyboardInterrupt):
        _interrupt_once_on(signal.SIGINT, signal.SIGTERM)
        with local_servers(home, kafka_port=kafka_port, redis_port=redis_port, native=native) as servers:
            settings = replace(servers.settings, prefix=names.prefix)
            create_topics(settings, partitions or PARTITIONS)
            print(f"Kafka: {settings.bootstrap}\nRedis: {settings.redis}", file=sys.stderr)
            print("ready", flush=True)
            servers.watch()


def _interrupt_once_on(*numbers: signal.Signals) -> None:
    """The first signal starts the shutdown; a second must not cut it short."""

    def interrupt(*_: object) -> None:
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for number in numbers:
        signal.signal(number, interrupt)
