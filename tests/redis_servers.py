"""A real Redis Cluster, and a real primary under Sentinel, each of which can be made to fail over."""

import sys
from contextlib import ExitStack, contextmanager, suppress

from redis import Redis, RedisError

from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from tests.conftest import wait_until

PASSWORD, NAME = "of-the-test-servers", "fraud"
PATIENCE_MS = 2000
"""After which a silent primary is replaced."""
REPLICATION = f"""
requirepass {PASSWORD}
masterauth {PASSWORD}
save ""
repl-diskless-sync-delay 0
"""


class Node:
    """It keeps no data on disk, so what its replica has not heard is lost with it."""

    def __init__(self, folder, port, configuration, *flags):
        self.port, self._folder, self._flags = port, folder / str(port), flags
        self._folder.mkdir(parents=True)
        (self._folder / "redis.conf").write_text(f"bind {LOOPBACK}\nport {port}\n{configuration}")
        password = PASSWORD if "requirepass" in configuration else None
        self.client = Redis.from_url(f"redis://{LOOPBACK}:{port}?protocol=2", password=password)
        self.start()

    def start(self):
        command = ["redis-server", "redis.conf", *self._flags]
        self.process = ServerProcess("Redis", command, self._folder, sys.__stderr__.fileno())
        wait_until(lambda: self.info("server"))

    def kill(self):
        self.process.kill()

    def signal(self, number):
        self.process._signal(number)

    def is_primary(self):
        return self.info("replication").get("role") == "master"

    def info(self, section):
        with suppress(RedisError):
            return self.client.info(section)
        return {}

    @property
    def primary_port(self):
        """Of the primary with which it is in step, if it is a replica."""
        info = self.info("replication")
        return info["master_port"] if info.get("master_link_status") == "up" else None


class Replicated:
    """Primaries that each have one replica."""

    def pairs(self):
        by_port = {node.port: node for node in self.nodes}
        return [(by_port[port], node) for node in self.nodes if (port := node.primary_port)]

    def answers(self):
        return 2 * len(self.pairs()) == len(self.nodes)

    def cut_off(self, primary, replica):
        """The replica hears nothing from now on, so that a failover loses every later write."""
        written = primary.info("replication")["master_repl_offset"]
        wait_until(lambda: replica.info("replication")["slave_repl_offset"] >= written)
        replica.client.config_set("masterauth", "wrong")
        replica.client.client_kill_filter(_type="master")

    def fail_over(self, primary, replica):
        """Kill the primary, and wait until the servers themselves have promoted its replica."""
        primary.kill()
        replica.client.config_set("masterauth", PASSWORD)
        wait_until(replica.is_primary)

    def bring_back(self, old, new):
        """The old primary, empty, as the new one's replica."""
        old.start()


class RedisCluster(Replicated):
    def __init__(self, folder, new_node, primaries=3):
        ports = free_ports(4 * primaries)
        ports, buses = ports[::2], ports[1::2]
        own = f"cluster-enabled yes\ncluster-node-timeout {PATIENCE_MS}\ncluster-replica-validity-factor 0\n"
        self.nodes = [
            new_node(folder, port, f"{REPLICATION}{own}cluster-port {bus}\nrepl-ping-replica-period 1\n")
            for port, bus in zip(ports, buses, strict=True)
        ]
        for number, node in enumerate(self.nodes[:primaries]):
            first, end = (16384 * n // primaries for n in (number, number + 1))
            node.client.execute_command("CLUSTER", "ADDSLOTSRANGE", first, end - 1)
            node.client.execute_command("CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for node in self.nodes:
            for port, bus in zip(ports, buses, strict=True):
                node.client.execute_command("CLUSTER", "MEET", LOOPBACK, port, bus)
        wait_until(self._agrees)
        for primary, replica in zip(self.nodes[:primaries], self.nodes[primaries:], strict=True):
            replica.client.execute_command(
                "CLUSTER", "REPLICATE", primary.client.execute_command("CLUSTER", "MYID")
            )
        self.url = f"redis+cluster://:{PASSWORD}@{LOOPBACK}:{ports[0]},{LOOPBACK}:{ports[1]}"

    def answers(self):
        """Every node must know each replica, or it would not vote for it."""
        with suppress(RedisError):
            views = (node.client.execute_command("CLUSTER", "NODES") for node in self.nodes)
            known = all(2 * view.count(b"slave") == len(self.nodes) and b"fail" not in view for view in views)
            return known and super().answers() and self._agrees()
        return False

    def _agrees(self):
        return all(
            b"cluster_state:ok" in node.client.execute_command("CLUSTER", "INFO") for node in self.nodes
        )


class Sentinels(Replicated):
    """The sentinel has no password, as is common."""

    def __init__(self, folder, new_node):
        first, second, own = free_ports(3)
        self.nodes = [
            new_node(folder, first, REPLICATION),
            new_node(folder, second, f"{REPLICATION}replicaof {LOOPBACK} {first}\n"),
        ]
        wait_until(super().answers)
        watch = [f"monitor {NAME} {LOOPBACK} {first} 1", f"auth-pass {NAME} {PASSWORD}"]
        watch += [f"down-after-milliseconds {NAME} {PATIENCE_MS}", f"failover-timeout {NAME} 5000"]
        self._sentinel = new_node(folder, own, "".join(f"sentinel {line}\n" for line in watch), "--sentinel")
        self._sentinel.client.execute_command("SENTINEL", "DEBUG", "info-period", 200)
        self.url = f"redis+sentinel://:{PASSWORD}@{LOOPBACK}:{free_ports(1)[0]},{LOOPBACK}:{own}/{NAME}"

    def answers(self):
        replicas = self._sentinel.client.sentinel_slaves(NAME)
        return super().answers() and any(one["master-link-status"] == "ok" for one in replicas)

    def cut_off(self, primary, replica):
        """Sentinel passes over a replica that has long been cut off, unless that has forgotten since when."""
        super().cut_off(primary, replica)
        replica.client.pipeline().replicaof("NO", "ONE").replicaof(LOOPBACK, primary.port).execute()

    def bring_back(self, old, new):
        old.start()
        old.client.replicaof(LOOPBACK, new.port)  # Sentinel would take ten seconds


KINDS = {"cluster": RedisCluster, "sentinel": Sentinels}


@contextmanager
def replicated_redis(kind, folder):
    with ExitStack() as stack:

        def new_node(*arguments):
            stack.callback((node := Node(*arguments)).kill)
            return node

        servers = KINDS[kind](folder, new_node)
        wait_until(servers.answers, pause=0.1)
        yield servers
