"""What the servers need where there is no Docker: Java, Kafka's jars and `redis-server`."""

import logging
import re
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock
from platformdirs import user_cache_path

from ...errors import ServiceError

KAFKA_VERSION = "4.1.2"
OLDEST_JAVA = 17

_PACKAGES = {
    "java": ("default-jre-headless", "openjdk"),
    "mvn": ("maven", "maven"),
    "redis-server": ("redis-server", "redis"),
}

_log = logging.getLogger("dubio.local")


def require(program: str) -> None:
    if shutil.which(program) is None:
        apt, brew = _PACKAGES[program]
        raise ServiceError(
            f"`{program}` is not on PATH. Install it with `apt-get install {apt}` or `brew install {brew}`."
        )


def kafka_class_path() -> str:
    """The Java class path of Kafka's broker and console tools. The first call fetches their jars."""
    _require_java()
    jars = user_cache_path("dubio") / f"kafka-{KAFKA_VERSION}"
    try:
        if not jars.exists():
            with FileLock(f"{jars}.lock"):
                if not jars.exists():
                    _fetch(jars)
    except OSError as error:
        raise ServiceError(
            f"Kafka's jars cannot be kept in {jars.parent}: {error.strerror}. "
            "Name another cache folder with XDG_CACHE_HOME."
        ) from error
    return str(jars / "*")


def _require_java() -> None:
    require("java")
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    # macOS has a `java` that only says there is none, and so has no version.
    version = re.search(r'version "((\d+)[^"]*)"', banner)
    if version is None or int(version[2]) < OLDEST_JAVA:
        found = f"is {version[1]}" if version else "does not run"
        raise ServiceError(
            f"Kafka needs Java {OLDEST_JAVA} or later, and the `java` on PATH {found}. "
            "Install a newer OpenJDK, and put it first on PATH."
        )


def _fetch(jars: Path) -> None:
    """Fill a folder beside `jars` and rename it, so that an interrupted download leaves no half."""
    require("mvn")
    _log.info("Fetching Apache Kafka %s with Maven, once, into %s", KAFKA_VERSION, jars)
    with TemporaryDirectory(dir=jars.parent) as scratch:
        shutil.copy(Path(__file__).with_name("pom.xml"), scratch)
        options = ["--quiet", "--batch-mode", f"-Dkafka.version={KAFKA_VERSION}", "-DoutputDirectory=lib"]
        maven = subprocess.run(
            ["mvn", *options, "dependency:copy-dependencies"],
            cwd=scratch,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if maven.returncode:
            raise ServiceError(f"Maven could not fetch Kafka {KAFKA_VERSION}:\n{maven.stdout.strip()}")
        Path(scratch, "lib").rename(jars)
