"""The scorer's memory over five million events with card state, and Redis's with ten times the cards."""

from dataclasses import replace

import numpy as np
import psutil
from redis import Redis

from benchmarks import pipelines
from benchmarks.reference_sets import HANDBOOK, Split, model_for, parser
from benchmarks.tables import print_tables
from dubio.clock import DAY
from dubio.models.storage import load_bundle
from dubio.stream.state.answers import ANSWERS
from dubio.stream.state.claims import CLAIMS
from tests import deployment

MILLIONS, STEP = 5, 250_000
CARDS = 500


def decide(settings, process, transactions):
    deployment.send(settings, *pipelines.records_of(transactions))
    deployment.wait_until_decided(settings, process, patience=600)


def redis_mib(settings):
    """That of the profiles alone."""
    redis, of_ids = Redis.from_url(settings.redis), (f":{CLAIMS}:".encode(), f":{ANSWERS}:".encode())
    keys = redis.scan_iter(f"{settings.prefix}*", 10_000)
    return sum(redis.memory_usage(key) for key in keys if not any(map(key.__contains__, of_ids))) / 2**20


def over_time(settings, model, transactions):
    """The same payments again and again, each round later than the last and with ids of its own."""
    span, mib = (np.ptp(transactions.times) // DAY + 1) * DAY, {"scorer": [], "profiles in Redis": []}
    with pipelines.deployed(settings) as own, pipelines.scorer(own, model) as process:
        for step in range(MILLIONS * 10**6 // STEP):
            later = replace(
                transactions, ids=transactions.ids + f"-{step}", times=transactions.times + step * span
            )
            decide(own, process, later)
            if (step + 1) * STEP % 10**6 == 0:
                mib["scorer"].append(psutil.Process(process.pid).memory_info().rss / 2**20)
                mib["profiles in Redis"].append(redis_mib(own))
    return [
        {"MiB, after events": name} | {f"{place + 1} million": size for place, size in enumerate(sizes)}
        for name, sizes in mib.items()
    ]


def over_cards(settings, model, transactions):
    """Some cards, and then ten of each."""
    few = transactions[np.isin(transactions.cards, np.unique(transactions.cards)[:CARDS])]
    sizes = {}
    for copies in (1, 10):
        with pipelines.deployed(settings) as own, pipelines.scorer(own, model) as process:
            for copy in range(copies):
                decide(own, process, replace(few, ids=few.ids + f"-{copy}", cards=few.cards + f"-{copy}"))
            sizes[copies * CARDS] = redis_mib(own)
    return [
        {"cards": cards, "Redis, MiB": size, "ratio": size / sizes[CARDS]} for cards, size in sizes.items()
    ]


def handbook(options):
    model = model_for("handbook", options)
    return model, Split(HANDBOOK).read(options.data, load_bundle(model).contract).rows.transactions[:STEP]


def measure_ids(options):
    """All that Redis grows by beyond the profiles: claims, stored answers, and its own tables of keys."""
    model, transactions = handbook(options)
    rows, done = [], 0
    with pipelines.servers() as settings, pipelines.deployed(settings) as own:
        redis = Redis.from_url(own.redis)
        empty = redis.info("memory")["used_memory"]
        with pipelines.scorer(own, model) as process:
            for count in (STEP // 10, STEP):
                decide(own, process, transactions[done : (done := count)])
                used = redis.info("memory")["used_memory"] - empty - 2**20 * redis_mib(own)
                rows.append({"ids": count, "bytes of Redis for each": round(used / count)})
    return {"ids": rows}


def measure(options):
    model, transactions = handbook(options)
    with pipelines.servers() as settings:
        return {
            "memory": over_time(settings, model, transactions),
            "cards": over_cards(settings, model, transactions),
        }


if __name__ == "__main__":
    print_tables(measure(parser(__doc__).parse_args()))
