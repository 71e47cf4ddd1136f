"""A back-test's time and memory, against DuckDB fetching the same columns of the same ledger."""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable

from benchmarks.memory import peak_gib
from benchmarks.tables import print_tables
from dubio.clock import DAY, SECOND
from dubio.feedback.labels.decoding import LABELS
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.rules.backtester import Backtester
from dubio.feedback.rules.tally import WEIGHED
from dubio.stream.batches import TIME
from dubio.stream.rules.definitions import ListDefinition, Rule
from dubio.stream.rules.lists import Members
from dubio.stream.rules.ruleset import RuleSet

START, DAYS, ROWS_IN_A_FILE = 1_735_689_600_000, 30, 250_000
VELOCITY = "uniques(card_id, {}, '1h') >= 10 AND amount < 2 AND card_id NOT IN list('staff')"
RULES = {
    "plain": ("amount > 300 AND country = 'BR'", ["amount", "features.country"]),
    "velocity": (VELOCITY.format("ip"), ["amount", "card_id", "features.ip"]),
    "velocity, unread feature": (VELOCITY.format("device_id"), ["amount", "card_id", "kept"]),
}
"""Each with the columns that it names. No counter and no lookup is recorded."""


def text(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def write_ledger(folder, payments):
    """A card pays 10 times. One payment in 1,000 is a card test, and one in 500 is charged back."""
    ledger, rng, cards = Ledger(folder), np.random.default_rng(0), payments // 10
    for first in range(0, payments, ROWS_IN_A_FILE):
        rows = np.arange(first, min(first + ROWS_IN_A_FILE, payments))
        times, size = START + rows * (DAYS * DAY - SECOND) // payments, len(rows)
        is_test, card, draws = rows % 50_000 < 50, rng.integers(cards, size=size), rng.random(size)
        # A quarter of the payments come through the few addresses of carriers.
        address = np.where(rng.random(size) < 0.25, cards + rng.integers(cards // 80, size=size), card // 2)
        address, device = (np.where(is_test, 2 * cards + rows // 50_000, one) for one in (address, card))
        route = np.select([draws < 0.005, draws < 0.015], [1, 2])
        table = pa.table(
            {
                "transaction_id": text("t-", rows),
                "timestamp": pa.array(times, TIME),
                "amount": np.where(is_test, 1, rng.lognormal(3.2, 1.3, size).round(2)),
                "currency": pa.repeat("EUR", size),
                "card_id": text("c-", card),
                "backfill": np.zeros(size, bool),
                "route": pa.array(["approved", "declined", "review"]).take(route),
                "action": pa.array(["approve", "decline"]).take(route % 2),
                "decided_at": pa.array(times, TIME),
                "review_chance": np.float32([0.001, 0.05, 1])[route],
                "policy_action": pa.nulls(size, pa.string()),
                "features.country": pa.array(["DE", "FR", "US", "GB", "BR"]).take(rng.integers(5, size=size)),
                "features.ip": text("10.0.", address),
                "kept": pc.binary_join_element_wise(text('{"agent":"web","device_id":"D-', device), '"}', ""),
            }
        )
        ledger.scored.append(table, {}, now := int(times[-1]))
        known_at = times + rng.lognormal(np.log(5 * DAY), 0.6, size).astype(np.int64)
        frauds = np.flatnonzero((is_test | (draws > 0.999)) & (known_at < START + DAYS * DAY))
        when, no = pa.array(known_at[frauds], TIME), np.zeros(len(frauds), bool)
        source, kind = pa.repeat("chargeback", len(frauds)), pa.nulls(len(frauds), pa.string())
        labels = [table["transaction_id"].take(frauds), ~no, source, when, kind, when, no, no]
        ledger.labels.append(pa.table(labels, schema=LABELS), {}, now)


def timed(work):
    began = time.process_time()
    return work(), time.process_time() - began


def scan(files, columns):
    names = ", ".join(f'"{name}"' for name in dict.fromkeys(columns))
    with duckdb.connect(config={"threads": 1}) as database:
        query = database.read_parquet(files, hive_partitioning=False).select(names)
        return sum(map(len, query.to_arrow_reader()))


def run(folder, when):
    staff = {ListDefinition(name="staff", field="card_id"): Members().plus([f"c-{n}" for n in range(1000)])}
    rule, before = Rule(name="tested", when=when, then="decline"), peak_gib()
    tested, seconds = timed(lambda: Backtester(Ledger(folder)).test(rule, RuleSet(lists=staff)))
    return tested.hit.payments, seconds, peak_gib() - before


def measure(options=None, sizes=(10_000_000,)):
    rows = []
    for payments in sizes:
        with TemporaryDirectory() as folder:
            write_ledger(Path(folder), payments)
            files = DeltaTable(Path(folder, "scored")).file_uris()
            for name, (when, columns) in RULES.items():
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    hits, seconds, memory = process.submit(run, Path(folder), when).result()
                read = [*columns, *WEIGHED.names[1:-3]]
                _, needed = timed(lambda: scan(files, read))  # noqa: B023
                _, named = timed(lambda: scan(files, ["timestamp", *columns]))  # noqa: B023
                rows.append(
                    {"rule": name, "payments": payments, "hits": hits, "seconds": seconds, "DuckDB": needed}
                    | {"ratio": seconds / needed, "against the rule's columns alone": seconds / named}
                    | {"MiB": round(memory * 1024)}
                )
    return {"back-tests": rows}


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--payments", nargs="+", type=int, default=[10_000_000])
    print_tables(measure(sizes=arguments.parse_args().payments))
