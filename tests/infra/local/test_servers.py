import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dubio.errors import ServiceError
from dubio.infra import local
from dubio.infra.local.docker import docker_command
from dubio.infra.local.servers import prepare


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache folder in place of the user's."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "dubio"


@pytest.fixture
def only_programs(tmp_path, monkeypatch):
    """Leaves nothing on PATH but the given shell scripts."""

    def install(**scripts):
        folder = tmp_path / "bin"
        folder.mkdir(exist_ok=True)
        for name, script in scripts.items():
            program = folder / name.replace("_", "-")
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o755)
        monkeypatch.setenv("PATH", str(folder))

    return install


def java(version):
    return f"echo 'openjdk version \"{version}\"' >&2"


@pytest.mark.parametrize(
    ("programs", "advice"),
    [
        ({}, "apt-get install redis-server"),
        ({"redis_server": ""}, "apt-get install default-jre-headless"),
        ({"redis_server": "", "java": java("1.8.0_402")}, "Java 17 or later, .* is 1.8.0_402"),
        ({"redis_server": "", "java": java("21")}, "apt-get install maven"),
    ],
)
def test_missing_program_says_what_to_install(tmp_path, cache, only_programs, programs, advice):
    only_programs(**programs)
    with pytest.raises(ServiceError, match=advice), local.local_servers(tmp_path):
        pass


def test_broken_download_leaves_nothing_that_passes_for_kafka(cache, only_programs):
    half_way = f"{shutil.which('mkdir')} lib; : > lib/first.jar; echo 'Connection reset'; exit 1"
    only_programs(java=java("21"), mvn=half_way)
    with pytest.raises(ServiceError, match="Connection reset"):
        local.kafka_class_path()
    assert list(cache.rglob("*.jar")) == []


def test_concurrent_callers_share_one_download(tmp_path, cache, only_programs):
    runs = tmp_path / "runs"
    slowly = f"echo run >> '{runs}'; {shutil.which('sleep')} 0.3; {shutil.which('mkdir')} lib"
    only_programs(java=java("21"), mvn=slowly)
    with ThreadPoolExecutor() as pool:
        (class_path,) = set(pool.map(lambda _: local.kafka_class_path(), range(3)))
    assert Path(class_path).parent.is_dir()
    assert runs.read_text() == "run\n"


@pytest.mark.usefixtures("native_programs")
def test_server_that_cannot_start_shows_the_end_of_its_log(tmp_path):
    data = tmp_path / "servers" / "kafka" / "data"
    data.mkdir(parents=True)
    (data / "meta.properties").write_text("version=1\nnode.id=7\ncluster.id=5L6g3nShT-eMCtK--X86sw\n")
    with (
        pytest.raises(ServiceError, match=r"(?s)Kafka exited with 1.*Stored node id 7"),
        local.local_servers(tmp_path, native=True),
    ):
        pass


def test_containers_publish_their_ports_on_loopback_only(tmp_path, only_programs):
    only_programs()
    settings, recipes = prepare(tmp_path, in_container=True)
    published = [
        word for recipe in recipes for word in docker_command(recipe) if word.startswith("--publish")
    ]
    ports = [address.rpartition(":")[2] for address in (settings.redis, settings.bootstrap)]
    assert published == [f"--publish=127.0.0.1:{port}:{port}" for port in ports]
