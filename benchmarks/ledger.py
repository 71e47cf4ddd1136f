"""The ledger at two sizes, the feedback service under load on the larger, and Spark reading the smaller.

It needs no data. `scale` runs each kind of work in a process of its own, and `load` real services on a real
Kafka and Redis. `spark` needs the Python of an environment with `pyspark` and `delta-spark`.
"""

import argparse
import json
import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import httpx2
import numpy as np
import psutil
import pyarrow as pa

from benchmarks import ledgers
from benchmarks.memory import peak_gib
from benchmarks.tables import print_table
from dubio import clock
from dubio.clock import DAY, LATEST, SECOND
from dubio.feedback.labels.weights import training_set
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.loop import Loop, Plan
from dubio.feedback.metrics import LedgerGauges
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.retraining.triggers import Triggers
from dubio.feedback.review.auth import accounts, credentials
from dubio.feedback.review.console.guard import COOKIE
from dubio.feedback.review.db.database import Database
from dubio.feedback.review.evidence.payments import Archive
from dubio.feedback.review.evidence.precedents import Survey
from dubio.infra.kafka import clients
from dubio.infra.kafka.topics import Topic, create_topics
from dubio.infra.local import local_servers
from dubio.infra.local.ports import free_ports
from dubio.infra.settings import Settings
from dubio.models.fewshot.support import EXTRA_REVIEWS
from dubio.models.storage import load_bundle
from dubio.stream.codecs.scored import chunks
from dubio.stream.state.stores import MemoryStore
from tests.conftest import wait_until
from tests.deployment import service

ROUNDS, A_ROUND, LOOK_UPS = 32, 290, 30
"""A round has five seconds of five million payments a day, and one chargeback."""


class Work:
    """Each method does one kind of work, and gives the CPU seconds of doing it once."""

    def __init__(self, folder, home):
        self._folder, self._settings = folder, Settings(home=home)
        self._bundle, self._rng = load_bundle(folder / "model"), np.random.default_rng(0)
        self._redis = home / "redis.pickle"

    def _timed(self, work, times=1):
        begun = time.process_time()
        for _ in range(times):
            work()
        return (time.process_time() - begun) / times

    def _started(self, state):
        def start():
            self._ledger, store = Ledger(self._settings.ledger), MemoryStore(state)
            plan = Plan(triggers=Triggers(every=None), extra_reviews=EXTRA_REVIEWS)
            self._loop = Loop(plan, self._ledger, Registry(self._settings.registry), lambda: store, None)
            self._loop.tick(self._ledger.now)
            LedgerGauges(self._ledger).survey(self._loop.champion)

        return self._timed(start)

    def first_start(self):
        """With an empty Redis."""
        taken = self._started(state := {})
        self._redis.write_bytes(pickle.dumps(state))
        return taken

    def start(self):
        return self._started(pickle.loads(self._redis.read_bytes()))

    def round(self):
        def one():
            snapshot = ledger.snapshot()
            now = snapshot.at + 5 * SECOND
            ledger.labels.append(
                ledgers.labels([snapshot.rows - self._rng.integers(1, 2_000_000) % snapshot.rows], now),
                {},
                now,
            )
            ledger.scored.append(payments.rows(snapshot.rows, np.full(A_ROUND, now)), {}, now)
            self._loop.tick(now)

        self._started(state := pickle.loads(self._redis.read_bytes()))
        ledger, payments = self._ledger, ledgers.Payments(self._folder)
        with ledger.writing():
            taken = self._timed(one, ROUNDS)
        self._redis.write_bytes(pickle.dumps(state))
        return taken

    def look_up(self):
        def one():
            name = f"t-{self._rng.integers(rows)}"
            assert name in archive.payments([name])
            archive.labels([name])

        archive, rows = Archive(ledger := Ledger(self._settings.ledger)), ledger.snapshot().rows
        return self._timed(one, LOOK_UPS)

    def card_history(self):
        archive = Archive(ledger := Ledger(self._settings.ledger))
        return self._timed(
            lambda: archive.around(f"c-{self._rng.integers(ledgers.CARDS)}", ledger.now), LOOK_UPS
        )

    def overview(self):
        return self._timed(lambda: Survey.of(Ledger(self._settings.ledger), self._bundle))

    def training_set(self):
        ledger = Ledger(self._settings.ledger)
        return self._timed(
            lambda: training_set(ledger, ledger.snapshot(), self._bundle.contract, impute=True)
        )


WORK = [name for name in vars(Work) if not name.startswith("_")]


def home_of(options, size):
    """Its ledger is kept between runs."""
    home = options.folder / f"{size}-{options.a_day}"
    if not (home / "filled").exists():
        ledgers.prepare(options.folder)
        seconds = ledgers.fill(Settings(home=home), options.folder, size, options.a_day)
        (home / "filled").touch()
        stored = {
            f"{name}, MB": sum(file.stat().st_size for file in home.glob(f"ledger/{name}/**/*.parquet")) / 1e6
            for name in ("scored", "labels", "derived")
        }
        print_table([{"rows": f"{size:,}", "seconds to write": seconds} | stored])
    return home


def scale(options):
    def measured(name, home):
        command = [
            sys.executable,
            "-m",
            "benchmarks.ledger",
            f"--folder={options.folder}",
            "--do",
            name,
            home,
        ]
        return json.loads(subprocess.check_output(command))

    homes, (small, large) = [home_of(options, size) for size in options.rows], options.rows
    for name in options.work:
        (time_small, memory_small), (time_large, memory_large) = (measured(name, home) for home in homes)
        yield {
            "work": name.replace("_", " "),
            f"{small:,} rows, CPU s": time_small,
            f"{large:,} rows, CPU s": time_large,
            "ratio": f"{time_large / time_small:.2f}",
            "peak MiB": f"{memory_small:,.0f} and {memory_large:,.0f}",
            "its ratio": f"{memory_large / memory_small:.2f}",
        }


def produce(settings, options, sent, stop):
    """As scorers and label sources would. Half of the labels are verdicts, and half chargebacks."""
    payments, producer, begun = ledgers.Payments(options.folder), clients.producer(settings), time.monotonic()
    while not stop.wait(max(begun + len(sent) - time.monotonic(), 0)):
        first, now, rng = sent[-1][1], clock.now(), payments.rng
        for chunk in chunks(payments.rows(first, np.full(options.payments, now))):
            clients.send(producer, Topic.SCORED.named(settings), None, chunk)
        for number in range(options.labels):
            label = {
                "source": ("investigator", "chargeback")[number % 2],
                "is_fraud": bool(number % 2),
                "timestamp": now,
            }
            name = f"t-{first - 1 - rng.integers(min(first, (10_000, 60 * options.a_day)[number % 2]))}"
            clients.send(
                producer, Topic.LABELS.named(settings), None, json.dumps(label | {"transaction_id": name})
            )
        producer.flush(30)
        sent.append((time.monotonic(), first + options.payments))


def browse(url, session, rows, taken, stop):
    """One investigator, who opens a payment every two seconds, and the overview as often."""
    rng = np.random.default_rng(0)
    with httpx2.Client(base_url=url, cookies={COOKIE: session}, timeout=120, follow_redirects=True) as client:
        while not stop.wait(2):
            begun = time.perf_counter()
            client.get("/lookup", params={"id": f"t-{rng.integers(rows // 2, rows)}"}).raise_for_status()
            taken.append(time.perf_counter() - begun)
            client.get("/overview").raise_for_status()


def watch(ledger, processes, sent, taken, minutes):
    """A row for each fifth of the time."""
    for fifth in range(1, 6):
        begun, used = time.monotonic(), [sum(one.cpu_times()[:2]) for one in processes.values()]
        lags, memory, pages = [], np.zeros(2), len(taken)
        while time.monotonic() < begun + minutes * 12:
            time.sleep(0.5)
            written = ledger.scored.mark.entries
            lags.append(next((time.monotonic() - at for at, rows in sent if rows > written), 0))
            memory = np.maximum(memory, [one.memory_info().rss / 2**20 for one in processes.values()])
        row = {"minute": minutes * fifth / 5, "rows": f"{written:,}", "worst lag, s": max(lags)}
        for (name, process), before, peak in zip(processes.items(), used, memory, strict=True):
            row[f"{name}, cores"] = (sum(process.cpu_times()[:2]) - before) / (time.monotonic() - begun)
            row[f"{name}, MiB"] = f"{peak:,.0f}"
        live = sum(len(table.parts()) for table in (ledger.scored, ledger.labels))
        files = f"{live:,} and {sum(len(names) for *_, names in os.walk(ledger.folder)):,}"
        yield row | {
            "a payment's page, s": float(np.median(taken[pages:] or [np.nan])),
            "files, live and all": files,
        }


def load(options):
    source, stop, taken = home_of(options, options.rows[-1]), Event(), []
    with (
        TemporaryDirectory(dir=options.folder) as folder,
        local_servers(Path(folder, "servers"), native=True) as servers,
    ):
        settings = replace(
            servers.settings, home=shutil.copytree(source, Path(folder, "home"), copy_function=_linked)
        )
        create_topics(settings)
        with closing(Database(settings)) as database, database.writing() as turn:
            session = credentials.issue(
                turn, "session", accounts.create(turn, "benchmark", "ana", "investigator").id
            )
        ledger, port = Ledger(settings.ledger), free_ports(1)[0]
        with (
            service(settings, "feedback", "--retrain-every=never", fresh=True) as feedback,
            service(settings, "console", f"--port={port}", "--json", fresh=True) as console,
            ThreadPoolExecutor() as threads,
        ):
            url = json.loads(console.stdout.readline())["url"]
            wait_until(lambda: any((settings.registry / "support").glob("*")), patience=900, pause=1)
            sent = [(time.monotonic(), rows := ledger.scored.mark.entries)]
            users = [
                threads.submit(produce, settings, options, sent, stop),
                threads.submit(browse, url, session, rows, taken, stop),
            ]
            try:
                processes = {"feedback": psutil.Process(feedback.pid), "console": psutil.Process(console.pid)}
                yield from watch(ledger, processes, sent, taken, options.minutes)
            finally:
                stop.set()
            for user in users:
                user.result()
            wait_until(lambda: ledger.scored.mark.entries == sent[-1][1], patience=60)
            rate = (sent[-1][1] - rows) / (sent[-1][0] - sent[0][0])
            print(f"It took in all {sent[-1][1] - rows:,} payments, which were sent at {rate:,.0f} a second.")


def _linked(source, copy):
    """No data file is ever changed, so a link does for a copy."""
    return Path(copy).hardlink_to(source) if source.endswith(".parquet") else shutil.copy(source, copy)


def spark(options):
    """With one more model, whose columns clash with the first's and have awkward names."""
    with TemporaryDirectory(dir=options.folder) as folder:
        ledger = Ledger(
            shutil.copytree(
                home_of(options, options.rows[0]) / "ledger", Path(folder, "ledger"), copy_function=_linked
            )
        )
        rows = ledgers.Payments(options.folder).rows(
            ledger.snapshot().rows, np.full(10, ledger.now - 3 * DAY)
        )
        for name in ("Amount", "derived.count(card_id, '10m')"):
            rows = rows.append_column(name, pa.repeat(1.0, len(rows)))
        ledger.scored.append(rows, {0: 1}, ledger.now)
        script = Path(__file__).with_name("peers") / "spark.py"
        found = json.loads(
            subprocess.check_output([options.spark_python, script, ledger.folder.absolute()]).splitlines()[-1]
        )
        facts = ledger.facts(snapshot := ledger.snapshot(LATEST))
    own = {
        "payments": len(facts),
        "cents": int((facts.amount * 100).round().sum()),
        "seconds of the day": int((facts.time % DAY // SECOND).sum()),
        "days": (facts.time // DAY).nunique(),
        "labels": snapshot.labels,
        "cents charged back": int((facts.amount[facts.source == "chargeback"] * 100).round().sum()),
        "rows of the second model": 10,
    }
    yield from (
        {"figure": name, "Dubio": f"{one:,}", "Spark": f"{found[name]:,}"} for name, one in own.items()
    )
    if found != own:
        sys.exit(f"Spark finds {found}, and Dubio {own}.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--parts", nargs="+", choices=["fill", "scale", "load", "spark"], default=["scale", "load"]
    )
    parser.add_argument("--rows", nargs=2, type=int, default=[3_000_000, 30_000_000])
    parser.add_argument(
        "--a-day", type=int, default=75_000, help="the rate at which both ledgers were written"
    )
    parser.add_argument("--work", nargs="+", choices=WORK, default=WORK)
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--payments", type=int, default=2000, help="a second, under load")
    parser.add_argument("--labels", type=int, default=20, help="likewise")
    parser.add_argument("--spark-python", default="build/spark/bin/python")
    parser.add_argument("--folder", type=Path, default=Path("build/ledger"))
    parser.add_argument("--do", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.do:
        seconds = getattr(Work(options.folder, Path(options.do[1])), options.do[0])()
        print(json.dumps([seconds, 1024 * peak_gib()]))
        return
    for part in options.parts:
        if part == "fill":
            for size in options.rows:
                home_of(options, size)
        else:
            rows = []
            for row in {"scale": scale, "load": load, "spark": spark}[part](options):
                print(row, file=sys.stderr)
                rows.append(row)
            print_table(rows)


if __name__ == "__main__":
    main()
