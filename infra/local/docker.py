"""Running a recipe in its official image."""

import os
import subprocess

from .ports import LOOPBACK
from .recipes import Recipe

WORKDIR = "/data"


def engine_runs() -> bool:
    """Whether there is an engine behind the `docker` command: the client alone is common."""
    return bool(_engine_info("ServerVersion"))


def container_user() -> str:
    """Who to be in a container, for its files to belong to the caller."""
    return "0:0" if "rootless" in _engine_info("SecurityOptions") else f"{os.getuid()}:{os.getgid()}"


def docker_command(recipe: Recipe) -> list[str]:
    """`docker run` in the foreground, where it passes on signals, output and the exit status."""
    return [
        *("docker", "run", "--rm", "--init", f"--name=dubio-{recipe.name.lower()}-{recipe.port}"),
        f"--user={container_user()}",
        f"--volume={recipe.folder.resolve()}:{WORKDIR}:z",
        f"--workdir={WORKDIR}",
        # The same port inside and out, for Kafka also reaches itself at the address it advertises.
        f"--publish={LOOPBACK}:{recipe.port}:{recipe.port}",
        recipe.image,
        *recipe.command,
    ]


def _engine_info(field: str) -> str:
    command = ["docker", "info", "--format", "{{." + field + "}}"]
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout.strip()
    except (OSError, subprocess.SubprocessError):
        return ""
