"""Three Kafka nodes behind a proxy, Redis, and perhaps S3 and PostgreSQL. Each can be killed and started."""

import re
import shutil
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from dubio.errors import ServiceError
from dubio.infra.kafka import clients
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.local.process import ServerProcess
from dubio.infra.local.recipes import kafka_recipe, new_cluster_id, redis_recipe
from dubio.infra.settings import Settings
from tests.conftest import CARD_KEY, THRIFTY_JAVA, wait_until
from tests.postgresql import postgresql_server
from tests.proxy import Proxy
from tests.redis_servers import replicated_redis
from tests.s3 import on_s3, s3_server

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


class Stores(NamedTuple):
    redis: str = "single"
    storage: str = "folder"
    database: str = "sqlite"

    def allow(self, fault):
        """Whether the fault of this name can happen to them."""
        needs = {
            "Redis (stopped|back|paused|killed)": self.redis == "single",
            "Redis (fails over|primary)": self.redis != "single",
            "disk full": self.storage == "folder",
            "S3": self.storage == "s3",
            "PostgreSQL": self.database == "postgresql",
        }
        return all(is_met for pattern, is_met in needs.items() if re.search(pattern, fault))


USUAL_STORES = Stores()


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
    def __init__(self, folder, niceness, stack, stores):
        self.stores = stores
        (redis_port,) = free_ports(1)
        direct = Settings(redis=f"redis://{LOOPBACK}:{redis_port}")
        if stores.redis == "single":
            self.redis = Server(partial(redis_recipe, folder / "redis", redis_port, in_container=False))
            stack.callback(lambda: self.redis.kill())
        else:
            self.redis = stack.enter_context(replicated_redis(stores.redis, folder / "redis"))
            direct = replace(direct, redis=self.redis.url)
        if stores.storage == "s3":
            self.s3 = stack.enter_context(s3_server(folder / "s3"))
            (key := folder / "card-key").write_text(CARD_KEY)
            direct = on_s3(replace(direct, card_key_file=key), self.s3.options)
        if stores.database == "postgresql":
            self.database = stack.enter_context(postgresql_server())
            direct = replace(direct, database=self.database.new_database())
        # Last, for Java is slow to bind its ports, and another server could be given them meanwhile.
        self.network = Proxy(replace(direct, bootstrap=self._start_brokers(folder, niceness, stack)))
        stack.callback(self.network.close)
        self.settings = self.network.settings
        self.redis_backup = folder / "redis-backup"

    def _start_brokers(self, folder, niceness, stack):
        # Linux may share the cores among sessions first, and each server has its own.
        yielding = f'echo {niceness} 2>/dev/null >/proc/self/autogroup; exec nice -n {niceness} "$@"'
        launcher = ["sh", "-c", yielding, "sh", *QUICK_START]
        ports = free_ports(2 * BROKERS)
        ports, controllers = ports[:BROKERS], ports[BROKERS:]
        voters = ",".join(f"{node}@{LOOPBACK}:{port}" for node, port in enumerate(controllers))
        recipe = partial(kafka_recipe, in_container=False, cluster_id=new_cluster_id())
        self.brokers = []
        for node, pair in enumerate(zip(ports, controllers, strict=True)):
            own = REPLICATED | {"node.id": node, "controller.quorum.voters": voters}
            self.brokers.append(
                Server(partial(recipe, folder / f"kafka-{node}", *pair, overrides=own), launcher)
            )
            stack.callback(lambda broker=self.brokers[-1]: broker.kill())
        # Until then, the proxy could be given one of their ports.
        wait_until(lambda: all(broker.answers() for broker in self.brokers), 300, pause=0.5)
        return ",".join(f"{LOOPBACK}:{port}" for port in ports)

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
def running_cluster(folder, niceness=0, stores=USUAL_STORES):
    """The `niceness` is the brokers'."""
    with ExitStack() as stack:
        cluster = Cluster(folder, niceness, stack, stores)
        wait_until(lambda: cluster.is_whole() and cluster.redis.answers(), 300, pause=0.5)
        yield cluster
