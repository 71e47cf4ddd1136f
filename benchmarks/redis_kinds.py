"""What the state store costs on one Redis, under Sentinel and on a cluster of three primaries.

Run it with `python -m benchmarks.redis_kinds`. All servers share this machine's cores with the client.
"""

import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.tables import print_tables
from dubio.clock import DAY
from dubio.infra.local.ports import LOOPBACK, free_ports
from dubio.infra.settings import Settings
from dubio.stream.profiles.packing import Changes
from dubio.stream.state.answers import ANSWERS
from dubio.stream.state.claims import CLAIMS, RECORDED, Claim
from dubio.stream.state.pending import Entry, log_of
from dubio.stream.state.shards import open_store
from tests.redis_servers import KINDS, Node, replicated_redis

TABLES = ("card", "traffic")
BID = Claim(b"h" * 16, 0, RECORDED).bid


def scorers_batch(store, size, turn):
    """Read, claim and write, for payments that each have a card and a merchant."""
    names = {table: [f"{table}-{(turn * size + row) % 50_000}" for row in range(size)] for table in TABLES}
    nothing, before = [b""] * size, {size: turn}
    updates = {table: Changes(own, nothing, nothing, [b"x" * 16] * size, 600) for table, own in names.items()}
    ids = [f"{size}-{turn}-{row}" for row in range(size)]
    began = time.perf_counter()
    store.read(names, [*TABLES, ANSWERS], before)
    assert store.claim(ids, [BID] * size, DAY, before) == {}
    assert store.write(updates | {ANSWERS: Changes()}, before, {size: turn + 1})
    return time.perf_counter() - began


def request(store, _, turn):
    names, key = {table: [f"{table}-{turn}"] for table in TABLES}, f"request-{turn}"
    pending = [Entry(0, log_of(table), name, b"x" * 25) for table, (name,) in names.items()]
    began = time.perf_counter()
    store.read(names | {log_of(table): own for table, own in names.items()} | {CLAIMS: [key]})
    assert store.claim([key], [BID], DAY, pending=pending) == {}
    return time.perf_counter() - began


STEPS = {
    "a request to `serve`": (request, 1, 500),
    "a scorer's batch of 1": (scorers_batch, 1, 300),
    "a scorer's batch of 5,000": (scorers_batch, 5000, 15),
}


def measure(stores):
    """Median milliseconds. The stores take turns, so that all meet the same noise."""
    for name, (step, size, turns) in STEPS.items():
        seconds = defaultdict(list)
        for turn in range(turns):
            for kind, store in stores.items():
                seconds[kind].append(step(store, size, turn))
        yield {"": name} | {kind: 1000 * median(own) for kind, own in seconds.items()}


def main():
    with ExitStack() as stack:
        folder, (port,) = Path(stack.enter_context(TemporaryDirectory())), free_ports(1)
        stack.callback(Node(folder, port, 'save ""').kill)
        urls = {"one Redis": f"redis://{LOOPBACK}:{port}"}
        urls |= {kind: stack.enter_context(replicated_redis(kind, folder / kind)).url for kind in KINDS}
        stores = {kind: open_store(Settings(redis=url)) for kind, url in urls.items()}
        print_tables({"milliseconds in the store": list(measure(stores))})


if __name__ == "__main__":
    main()
