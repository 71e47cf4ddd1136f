"""The faults. Each does its harm, and yields at the moment from which recovery is timed.

What follows the `yield` runs once decisions flow again, and puts back what is still missing.
"""

import random
import re
import shutil
import signal
import time
from collections import Counter
from contextlib import contextmanager
from functools import partial

from tests.chaos.cluster import USUAL_STORES
from tests.chaos.rigged import MOMENTS
from tests.proxy import COMMIT_OFFSETS, END_TRANSACTION, PRODUCE

PAUSE = 8
"""Seconds: past the session, and past the timeout of a transaction."""


def scorer_killed(stage, moment=None):
    """Half the time, it does not come back until the other has taken its partitions."""
    scorer, returns_at_once = stage.rng.choice(stage.scorers), stage.rng.random() < 0.5
    stage.signal(scorer, signal.SIGKILL, moment)
    scorer.kill()
    if returns_at_once:
        scorer.start()
    yield
    if not returns_at_once:
        scorer.start()


def scorer_paused(stage, moment=None):
    scorer = stage.rng.choice(stage.scorers)
    stage.signal(scorer, signal.SIGSTOP, moment)
    until = time.monotonic() + PAUSE
    yield
    time.sleep(max(until - time.monotonic(), 0))
    scorer.signal(signal.SIGCONT)
    time.sleep(1)  # for it to notice, so that its readiness means something


def scorer_joins_or_leaves(stage):
    if stage.spare.process:
        stage.spare.stop()
    else:
        stage.spare.start()
        stage.wait(lambda: not stage.spare.obstacles())
    yield


def feedback_killed(stage):
    if producer := stage.rng.choice([None, "relay", "ledger"]):
        stage.signal(stage.feedback, signal.SIGKILL, stage.rng.choice(MOMENTS[1:]), producer)
    stage.feedback.kill()
    stage.feedback.start()
    yield


def console_killed(stage):
    stage.console.kill()
    stage.console.start()
    yield


def broker_restarted(stage):
    broker = stage.rng.choice(stage.cluster.brokers)
    broker.stop()
    broker.start()
    yield


def broker_lost(stage):
    broker = stage.rng.choice(stage.cluster.brokers)
    broker.kill()
    yield
    broker.start()


def kafka_away(stage):
    for broker in stage.cluster.brokers:
        broker.kill()
    stage.wait_unready("kafka", *stage.scorers, stage.feedback)
    time.sleep(stage.rng.uniform(5, 40))
    for broker in stage.cluster.brokers:
        broker.start()
    yield


def network_slow(stage):
    """Decisions must flow while it is."""
    stage.cluster.network.delay = stage.rng.uniform(0.05, 0.2)
    yield
    stage.cluster.network.delay = 0


def connections_cut(stage):
    for _ in range(4):
        time.sleep(stage.rng.uniform(0.1, 1))
        stage.cluster.network.cut()
    yield


def commit_late(stage):
    """Its first copy arrives when the next transaction has records and no offsets. Then the scorer dies."""
    scorer = _withhold(stage, END_TRANSACTION, cut=True)
    stage.signal(scorer, signal.SIGSTOP, MOMENTS[0])
    stage.cluster.network.deliver()
    scorer.kill()
    scorer.start()
    yield


def write_late(stage):
    """Records or offsets arrive in a later transaction than their own."""
    scorer = _withhold(stage, stage.rng.choice([PRODUCE, COMMIT_OFFSETS]), cut=stage.rng.random() < 0.5)
    stage.signal(scorer, signal.SIGCONT, MOMENTS[2])  # which only waits for a commit
    stage.signal(scorer, signal.SIGSTOP, MOMENTS[1])
    stage.cluster.network.deliver()
    scorer.signal(signal.SIGCONT)
    yield


def _withhold(stage, api, cut):
    """A request of one scorer's, which is returned."""
    scorer, network = stage.rng.choice(stage.scorers), stage.cluster.network
    network.withhold(api, f"dubio-{scorer.name}".encode(), cut=cut)
    stage.wait(lambda: network.withheld)
    return scorer


def redis_stopped(stage):
    stage.cluster.redis.stop()
    stage.cluster.back_up_redis()
    stage.wait_unready("scoring", *stage.scorers)
    stage.cluster.redis.start()
    yield


def redis_back_old(stage):
    """As it was when it was last stopped cleanly."""
    cluster = stage.cluster
    if not cluster.redis_backup.exists():
        cluster.redis.stop()
        cluster.back_up_redis()
        cluster.redis.start()
        stage.wait_for_decisions()
    cluster.redis.kill()
    cluster.restore_redis()
    cluster.redis.start()
    yield


def redis_back_empty(stage):
    stage.cluster.redis.kill()
    shutil.rmtree(stage.cluster.redis.folder)
    stage.cluster.redis.start()
    yield


def redis_fails_over(stage, losing=False):
    """If it is `losing`, the replica has not heard of the last batches."""
    redis = stage.cluster.redis
    stage.wait(redis.answers)
    pair = stage.rng.choice(redis.pairs())
    if losing:
        redis.cut_off(*pair)
        stage.wait_for_decisions()
    redis.fail_over(*pair)
    yield
    redis.bring_back(*pair)


def redis_primary_paused(stage):
    """It wakes after its replica has taken over, and for a moment takes itself for the primary still."""
    redis = stage.cluster.redis
    stage.wait(redis.answers)
    primary, replica = stage.rng.choice(redis.pairs())
    primary.signal(signal.SIGSTOP)
    stage.wait(replica.is_primary)
    primary.signal(signal.SIGCONT)
    yield


def s3_away(stage):
    stage.cluster.s3.process.stop()
    stage.wait_unready("ledger", stage.feedback)
    stage.wait_for_decisions()
    stage.cluster.s3.start()
    yield


def postgresql_crashed(stage):
    stage.cluster.database.crash()
    stage.wait_unready("cases", stage.feedback)
    stage.cluster.database.start()
    yield


def disk_full(stage):
    with stage.disk.filled(stage.feedback):
        stage.wait_unready("ledger", stage.feedback)
        stage.wait_for_decisions()
        time.sleep(2)
    yield


def bundle_damaged(stage):
    """A scorer that starts meanwhile must wait for the repair, and the other must go on."""
    scorer = stage.rng.choice(stage.scorers)
    (tensors,) = stage.settings.registry.glob("*/tensors-*.safetensors")
    whole = tensors.read_bytes()
    tensors.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    scorer.stop()
    scorer.start()
    stage.wait_unready("model", scorer)
    stage.wait_for_decisions()
    tensors.write_bytes(whole)
    yield


def both(stage, first, second):
    """The second comes before the services have recovered from the first."""
    with FAULTS[first](stage), FAULTS[second](stage):
        yield


PAIRS = (
    ("scorer killed after the commit", "Redis back with old data"),
    ("scorer paused before the commit", "one broker of three lost"),
    ("scorer paused after the commit", "connections cut"),
    ("network slow", "scorer killed before the commit"),
    ("one broker of three lost", "feedback killed"),
    ("commit arrives late", "Redis back empty"),
    ("scorer killed after the commit", "Redis fails over, and loses writes"),
)
SHARES = {
    "scorer killed": (scorer_killed, 16),
    **{f"scorer killed {moment}": (partial(scorer_killed, moment=moment), 12) for moment in MOMENTS},
    "scorer paused": (scorer_paused, 10),
    **{f"scorer paused {moment}": (partial(scorer_paused, moment=moment), 5) for moment in MOMENTS[1:]},
    "scorer joins or leaves": (scorer_joins_or_leaves, 18),
    "feedback killed": (feedback_killed, 18),
    "console killed": (console_killed, 6),
    "broker restarted": (broker_restarted, 6),
    "one broker of three lost": (broker_lost, 6),
    "all of Kafka away": (kafka_away, 2),
    "network slow": (network_slow, 4),
    "connections cut": (connections_cut, 6),
    "commit arrives late": (commit_late, 6),
    "write arrives late": (write_late, 4),
    "Redis stopped": (redis_stopped, 12),
    "Redis back with old data": (redis_back_old, 10),
    "Redis back empty": (redis_back_empty, 4),
    "Redis fails over": (redis_fails_over, 8),
    "Redis fails over, and loses writes": (partial(redis_fails_over, losing=True), 14),
    "Redis primary paused": (redis_primary_paused, 6),
    "S3 away": (s3_away, 8),
    "PostgreSQL crashed": (postgresql_crashed, 8),
    "disk full under the ledger": (disk_full, 8),
    "bundle damaged": (bundle_damaged, 6),
    **{f"both: {a}, {b}": (partial(both, first=a, second=b), 2) for a, b in PAIRS},
}
"""Of 200 faults, with the usual stores."""
FAULTS = {name: contextmanager(fault) for name, (fault, _) in SHARES.items()}


def schedule(faults, seed, only="", stores=USUAL_STORES):
    """Every kind whose name matches once, as far as there is room, and the rest by their shares."""
    rng = random.Random(seed)
    shares = {
        name: share for name, (_, share) in SHARES.items() if re.search(only, name) and stores.allow(name)
    }
    rounds = faults // sum(shares.values()) + 1
    rest = Counter({name: share * rounds - 1 for name, share in shares.items()})
    names = rng.sample(list(shares), min(faults, len(shares)))
    names += rng.sample(list(rest.elements()), faults - len(names))
    return rng.sample(names, faults)
