"""Three Kafka nodes behind a proxy, and a Redis. Each can be stopped, killed and started again."""

import shutil
import sys
from contextlib import contextmanager
from functools import partial

from dubio.errors import ServiceError
from dubio.infra.kafka import clients
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from dubio.infra.local.recipes import kafka_recipe, new_cluster_id, redis_recipe
from dubio.infra.settings import Settings
from tests.conftest import THRIFTY_JAVA, wait_until
from tests.proxy import Proxy

BROKERS = 3
REPLICATED = {
    "default.replication.factor": BROKERS,
    "offsets.topic.replication.factor": BROKERS,
    "transaction.state.log.replication.factor": BROKERS,
    "transaction.state.log.min.isr": 2,
    "min.insync.replicas": 2,
    # Or else a node that has come back would lead nothing, and losing it again would prove nothing.
    "leader.imbalance.check.interval.seconds": 10,
}
QUICK_START = ["env", f"JAVA_TOOL_OPTIONS={THRIFTY_JAVA}"]


class Server:
    def __init__(self, recipe, launcher=()):
        self._recipe, self._launcher, self.folder = recipe, launcher, recipe().folder
        self.start()

    def start(self):
        recipe = self._recipe()
        self.answers = recipe.answers
        process = ServerProcess(
            recipe.name, [*self._launcher, *recipe.command], self.folder, sys.__stderr__.fileno()
        )
        self.stop, self.kill, self.signal = process.stop, process.kill, process._signal


class Cluster:
    def __init__(self, folder, niceness):
        # Linux may share the cores among sessions first, and each server has its own.
        yielding = f'echo {niceness} 2>/dev/null >/proc/self/autogroup; exec nice -n {niceness} "$@"'
        launcher = ["sh", "-c", yielding, "sh", *QUICK_START]
        redis_port, *ports = free_ports(1 + 2 * BROKERS)
        ports, controllers = ports[:BROKERS], ports[BROKERS:]
        voters = ",".join(f"{node}@{LOOPBACK}:{port}" for node, port in enumerate(controllers))
        recipe = partial(kafka_recipe, in_container=False, cluster_id=new_cluster_id())
        self.brokers = []
        for node, pair in enumerate(zip(ports, controllers, strict=True)):
            own = REPLICATED | {"node.id": node, "controller.quorum.voters": voters}
            self.brokers.append(
                Server(partial(recipe, folder / f"kafka-{node}", *pair, overrides=own), launcher)
            )
        self.redis = Server(partial(redis_recipe, folder / "redis", redis_port, in_container=False))
        direct = Settings(
            bootstrap=",".join(f"{LOOPBACK}:{port}" for port in ports),
            redis=f"redis://{LOOPBACK}:{redis_port}",
        )
        self.network = Proxy(direct)
        self.settings = self.network.settings
        self.redis_backup = folder / "redis-backup"

    def is_whole(self):
        """Whether every copy of every partition is current."""
        try:
            found = clients.cluster(self.settings)
        except ServiceError:
            return False
        partitions = [one for topic in found.topics.values() for one in topic.partitions.values()]
        return len(found.brokers) == BROKERS and all(len(one.isrs) == BROKERS for one in partitions)

    def back_up_redis(self):
        """While it is stopped."""
        _mirror(self.redis.folder, self.redis_backup)

    def restore_redis(self):
        _mirror(self.redis_backup, self.redis.folder)


def _mirror(original, copy):
    shutil.rmtree(copy, ignore_errors=True)
    shutil.copytree(original, copy)


@contextmanager
def running_cluster(folder, niceness=0):
    """The `niceness` is the brokers'."""
    cluster = Cluster(folder, niceness)
    try:
        wait_until(lambda: cluster.is_whole() and cluster.redis.answers(), 300, pause=0.5)
        yield cluster
    finally:
        cluster.network.close()
        for server in (*cluster.brokers, cluster.redis):
            server.kill()
