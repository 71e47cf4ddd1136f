"""Starting Kafka and Redis together, watching them, and stopping them."""

import fcntl
import logging
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from ...errors import InputError, ServiceError
from ..settings import Settings
from .docker import docker_command, engine_runs
from .ports import LOOPBACK, free_ports, require_free
from .process import ServerProcess
from .recipes import Recipe, kafka_recipe, redis_recipe

START_PATIENCE = 300.0
"""Seconds for a server to answer. Long, for Docker may have an image to pull and Kafka a log to recover."""

_POLL = 0.1

_log = logging.getLogger("dubio.local")


@dataclass(frozen=True)
class LocalServers:
    """A running local Kafka and Redis, with the settings that reach them."""

    settings: Settings
    processes: list[ServerProcess]

    def watch(self) -> NoReturn:
        """Block until a server dies, and raise what its log says."""
        while True:
            for process in self.processes:
                process.require_alive()
            time.sleep(_POLL)


@contextmanager
def local_servers(
    home: Path, *, kafka_port: int | None = None, redis_port: int | None = None, native: bool = False
) -> Iterator[LocalServers]:
    """Run Kafka and Redis for the length of a `with` block. No topics are made.

    Parameters
    ----------
    home
        Their data lies in `servers/` under it, and is found again at the next start.
    kafka_port, redis_port
        Free ones unless given.
    native
        Run Java and `redis-server` even where a Docker engine runs.
    """
    folder = home / "servers"
    with ExitStack() as stack:
        lock = stack.enter_context(_exclusive(folder))
        in_docker = not native and engine_runs()
        settings, recipes = prepare(home, kafka_port, redis_port, in_container=in_docker)
        _log.info("Starting Kafka and Redis%s, with their data in %s", " in Docker" * in_docker, folder)
        processes = []
        for recipe in recipes:
            command = docker_command(recipe) if in_docker else recipe.command
            processes.append(ServerProcess(recipe.name, command, recipe.folder, lock))
            stack.callback(processes[-1].stop)
        for recipe, process in zip(recipes, processes, strict=True):
            _await_answer(recipe, process)
        yield LocalServers(settings, processes)


def prepare(
    home: Path, kafka_port: int | None = None, redis_port: int | None = None, *, in_container: bool
) -> tuple[Settings, list[Recipe]]:
    """Settle the ports and lay out the folders: where the servers will be, and how to start them."""
    if kafka_port and kafka_port == redis_port:
        raise InputError(f"Kafka and Redis cannot share port {kafka_port}. Give each its own.")
    spare = [port for port in free_ports(5) if port not in (kafka_port, redis_port)]
    kafka_port, redis_port = kafka_port or spare.pop(), redis_port or spare.pop()
    require_free(kafka_port, "--kafka-port")
    require_free(redis_port, "--redis-port")
    settings = Settings(
        bootstrap=f"{LOOPBACK}:{kafka_port}", redis=f"redis://{LOOPBACK}:{redis_port}", home=home
    )
    return settings, [
        redis_recipe(home / "servers" / "redis", redis_port, in_container=in_container),
        kafka_recipe(home / "servers" / "kafka", kafka_port, spare.pop(), in_container=in_container),
    ]


@contextmanager
def _exclusive(folder: Path) -> Iterator[int]:
    """Lock the folder, since two Redis servers would write one file without a word. Yields the descriptor."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError as error:
        raise InputError(
            f"{folder} cannot hold the servers' data: {error.strerror}. Name another folder with --home."
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ServiceError(
                f"{folder} is in use by another `dubio up`. Stop it, or name another folder with --home."
            ) from None
        yield lock.fileno()


def _await_answer(recipe: Recipe, process: ServerProcess) -> None:
    deadline = time.monotonic() + START_PATIENCE
    while not recipe.answers():
        process.require_alive()
        if time.monotonic() > deadline:
            raise process.failure(f"did not answer within {START_PATIENCE:.0f} seconds")
        time.sleep(_POLL)
