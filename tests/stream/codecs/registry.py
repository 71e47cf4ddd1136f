"""A real Schema Registry: Apicurio's, which speaks Confluent's API. It keeps its schemas in memory."""

import subprocess
import tarfile
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from filelock import FileLock
from platformdirs import user_cache_path

from dubio.errors import ServiceError
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.programs import require
from tests.conftest import wait_until
from tests.deployment import running

ARTIFACT = "io.apicurio:apicurio-registry-app:2.3.1.Final:tar.gz:all"


def runner_jar():
    """The first call fetches it from Maven Central."""
    require("java")
    folder = user_cache_path("dubio", ensure_exists=True) / f"apicurio-{ARTIFACT.split(':')[2]}"
    with FileLock(f"{folder}.lock"):
        if not folder.exists():
            require("mvn")
            with TemporaryDirectory(dir=folder.parent) as scratch:
                fetch = [
                    "mvn",
                    "-q",
                    "-B",
                    "dependency:copy",
                    f"-Dartifact={ARTIFACT}",
                    "-DoutputDirectory=.",
                ]
                if (maven := subprocess.run(fetch, cwd=scratch, capture_output=True, text=True)).returncode:
                    raise ServiceError(f"Maven could not fetch {ARTIFACT}:\n{maven.stdout}")
                with tarfile.open(next(Path(scratch).glob("*.gz"))) as archive:
                    archive.extractall(unpacked := Path(scratch, "unpacked"), filter="data")
                unpacked.rename(folder)
    return next(folder.glob("*-runner.jar"))


@contextmanager
def schema_registry(jar, folder):
    """Its URL and its process."""
    (port,) = free_ports(1)
    url = f"http://{LOOPBACK}:{port}/apis/ccompat/v6"

    def answers():
        with suppress(OSError), urlopen(f"{url}/subjects", timeout=10):
            return True

    options = (
        f"-Dquarkus.http.host={LOOPBACK}",
        f"-Dquarkus.http.port={port}",
        "-Dquarkus.log.console.enable=false",
    )
    with running(["java", *options, "-jar", jar], cwd=folder) as process:
        try:
            wait_until(answers, pause=0.5)
            yield url, process
        finally:
            process.kill()
