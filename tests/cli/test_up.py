import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import psutil
import pytest
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from redis import Redis

from dubio.infra.kafka import clients
from dubio.infra.local.ports import free_ports
from dubio.infra.settings import Settings

pytestmark = pytest.mark.usefixtures("native_programs")

PATIENCE = 120


@dataclass
class Up:
    process: psutil.Popen
    settings: Settings

    def ready(self):
        assert self.process.stdout.readline() == "ready\n", self.process.stderr.read()
        return self

    def servers(self):
        """Redis and Java, once both have been started."""
        deadline = time.monotonic() + PATIENCE
        while time.monotonic() < deadline:
            if len(children := self.process.children()) == 2:
                return children
            time.sleep(0.05)
        pytest.fail("The servers were not started.")

    def outcome(self):
        _, errors = self.process.communicate(timeout=PATIENCE)
        return self.process.returncode, errors


@contextmanager
def up(home, *options, ports=None):
    kafka_port, redis_port = ports or free_ports(2)
    command = [sys.executable, "-m", "dubio", "up", "--native", f"--home={home}", *options]
    command += [f"--kafka-port={kafka_port}", f"--redis-port={redis_port}"]
    settings = Settings(
        bootstrap=f"127.0.0.1:{kafka_port}", redis=f"redis://127.0.0.1:{redis_port}", home=home
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(command, cwd=home.parent, **pipes) as process:
        try:
            yield Up(process, settings)
        finally:
            if process.poll() is None:
                process.terminate()


def still_running(processes, patience=0):
    # Where no init process reaps orphans, as in many containers, they stay as zombies.
    def runs(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + patience
    while any(map(runs, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(runs, processes))


class TestWhileRunning:
    @pytest.fixture(scope="class")
    @classmethod
    def running(cls, native_programs, tmp_path_factory):
        with up(tmp_path_factory.mktemp("up") / "a home", "--prefix=staging.", "--partitions=2") as running:
            yield running.ready()

    def test_topics_take_the_prefix_and_the_partitions(self, running):
        topics = clients.cluster(running.settings).topics
        assert len(topics["staging.transactions"].partitions) == 2
        assert "transactions" not in topics

    def test_servers_listen_on_loopback_only(self, running):
        connections = [connection for server in running.servers() for connection in server.net_connections()]
        listening = [connection.laddr.ip for connection in connections if connection.status == "LISTEN"]
        assert listening == ["127.0.0.1"] * 3  # Redis, the broker and its controller

    def test_redis_logs_writes_and_never_evicts(self, running):
        with Redis.from_url(running.settings.redis, decode_responses=True) as redis:
            config = redis.config_get()
        assert (config["appendonly"], config["maxmemory-policy"]) == ("yes", "noeviction")

    def test_second_up_on_the_same_home_is_refused(self, running):
        with up(running.settings.home) as second:
            status, errors = second.outcome()
        assert status == 1
        assert "in use by another `dubio up`" in errors
        assert running.process.poll() is None


def test_data_survives_a_restart_on_other_ports(tmp_path):
    ports = free_ports(4)
    with up(tmp_path / "home", ports=ports[:2]) as first:
        producer = clients.producer(first.ready().settings)
        producer.produce("transactions", b"a payment", partition=0)
        assert producer.flush(PATIENCE) == 0
        with Redis.from_url(first.settings.redis) as redis:
            redis.set("card", "its state")
        servers = first.servers()
        first.process.terminate()
        status, errors = first.outcome()
    assert status == 0
    assert f"Kafka: {first.settings.bootstrap}\nRedis: {first.settings.redis}\n" in errors
    assert still_running(servers) == []

    with up(tmp_path / "home", ports=ports[2:]) as second:
        with clients.consumer(second.ready().settings, "reader") as consumer:
            consumer.assign([TopicPartition("transactions", 0, OFFSET_BEGINNING)])
            assert consumer.poll(PATIENCE).value() == b"a payment"
        with Redis.from_url(second.settings.redis) as redis:
            assert redis.get("card") == b"its state"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -9)])
def test_no_server_outlives_an_up_that_is_ended_while_starting(tmp_path, number, status):
    with up(tmp_path / "home") as starting:
        servers = starting.servers()
        starting.process.send_signal(number)
        assert starting.outcome()[0] == status
    assert still_running(servers, PATIENCE) == []


def test_death_of_one_server_stops_the_other_and_shows_its_log(tmp_path):
    with up(tmp_path / "home") as running:
        servers = running.ready().servers()
        next(server for server in servers if server.name() != "java").kill()
        status, errors = running.outcome()
    assert status == 1
    assert "Redis was ended by signal 9" in errors
    assert "Ready to accept connections" in errors
    assert still_running(servers) == []


@pytest.mark.parametrize("flag", ["--kafka-port", "--redis-port"])
def test_taken_port_is_named_with_its_flag(tmp_path, flag):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        taken, (free,) = squatter.getsockname()[1], free_ports(1)
        with up(
            tmp_path / "home", ports=(taken, free) if flag == "--kafka-port" else (free, taken)
        ) as refused:
            assert refused.outcome() == (1, f"dubio: Port {taken} is taken. Choose another with {flag}.\n")
