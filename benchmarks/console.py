"""The console's pages with 1,000 cases and with 1,000,000, a tenth of them open. It needs no data.

Two consoles run as processes and are asked in turn. Each has a ledger with as many payments as it has cases.
"""

import argparse
import json
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import insert, update

from benchmarks.tables import print_table
from dubio.clock import HOUR, now
from dubio.demo.simulator import simulate
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.review.auth import accounts, credentials
from dubio.feedback.review.cases import case_row, lot_of
from dubio.feedback.review.console.guard import COOKIE
from dubio.feedback.review.db import tables
from dubio.feedback.review.db.database import Database
from dubio.infra.local.ports import free_ports
from dubio.infra.settings import Settings
from dubio.models.policy.policy import Costs, Policy
from dubio.models.storage import save_bundle
from dubio.models.training.recipes import DEFAULT
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of, train
from dubio.stream.codecs.scored import scored_table
from dubio.stream.decider import REVIEW_WINDOW, Decider
from tests.feedback.ledgers import label_rows
from tests.feedback.review.reviews import review

SIZES, ORIGINALS, REQUESTS = (1000, 1_000_000), 20_000, 40


def originals(folder):
    """A model, and payments as it scored them. Larger ledgers are copies of these under other ids."""
    history = read_history([simulate(cards=500, days=45)])[:ORIGINALS]
    period, contract, batch = Period(history, 0), contract_of(history), history.transactions
    bundle = save_bundle(
        train(period, contract, replace(DEFAULT, epochs=1, few_shot=None))[0], folder / "model"
    )
    live = np.ones(len(batch), bool)
    scored = Decider(bundle, Policy()).decide(batch, batch.times, live, period.starting_state(contract))
    rows = scored_table(
        batch, live, scored, contract.derived, scored.decisions.table(batch.times, REVIEW_WINDOW)
    )
    return bundle, rows, history.labels == 1


def of_whole_cards(rows, size):
    """The places of so many rows. A page costs by the payments that it shows, so each card keeps all."""
    return np.sort(np.argsort(rows["card_id"].to_numpy(), kind="stable")[:size])


def fill(settings, size, bundle, rows, is_fraud):
    """It returns the secret of a session."""
    own, ledger = of_whole_cards(rows, size), Ledger(settings.ledger)
    rows, is_fraud = rows.take(own), is_fraud[own]
    Registry(settings.registry).adopt(bundle, "For a benchmark.")
    days, rng = rows["timestamp"].cast(pa.int64()).to_numpy() / 24 / HOUR, np.random.default_rng(0)
    columns = rows.select(
        ["transaction_id", "card_id", "amount", "fraud_probability", "merchant_id"]
    ).to_pydict()
    patterns = [
        case_row(*review(name, card=card, amount=amount, chance=chance, merchant=merchant), Costs())
        for name, card, amount, chance, merchant in zip(*columns.values(), strict=True)
    ]
    with closing(Database(settings)) as database, database.writing() as turn:
        account = accounts.create(turn, "benchmark", "ana", "investigator")
        for copy in range(size // len(rows)):
            renamed = rows
            for name in ("transaction_id", "card_id"):
                ids = pc.binary_join_element_wise(rows[name], str(copy), ".")
                renamed = renamed.set_column(rows.column_names.index(name), name, ids)
            ledger.scored.append(renamed, {}, int(days[-1] * 24 * HOUR))
            ids = renamed["transaction_id"].to_numpy()
            ledger.labels.append(label_rows(ids[::10], days[::10], is_fraud[::10]), {}, 0)
            insert_cases(turn, account, patterns, copy, rng)
        ledger.tidy(0)
        turn.sql.execute(update(tables.desk).values(open_cases=size // 10))
        return credentials.issue(turn, "session", account.id)


def vacuum(settings):
    """PostgreSQL does this by itself, but after a bulk load it would be in the middle of the measurement."""
    with closing(Database(settings)) as database, database.reading() as turn:
        turn.sql.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("VACUUM ANALYZE")


def insert_cases(turn, account, patterns, copy, rng):
    """Every tenth is open. The others have a verdict and its entry in the audit trail."""
    cases = []
    for number, pattern in enumerate(patterns, copy * len(patterns) + 1):
        name, card = f"{pattern['transaction_id']}.{copy}", f"{pattern['card_id']}.{copy}"
        own = {"id": number, "transaction_id": name, "card_id": card, "lot": lot_of(card, name)}
        own |= {
            "searchable": f"\n{name}\n{card}\n{pattern['merchant_id']}\n",
            "rank": pattern["rank"] + rng.random(),
        }
        settled = {"settled_at": now() - number, "settled_by": "investigator", "outcome": "approved"}
        cases.append(pattern | own | (settled if number % 10 else dict.fromkeys(settled)))
    turn.sql.execute(insert(tables.cases), cases)
    done = [{"case_id": case["id"], "at": case["settled_at"]} for case in cases if case["settled_at"]]
    verdict = insert(tables.verdicts).values(account_id=account.id, kind="final", is_fraud=False, note="")
    turn.sql.execute(verdict, done)
    turn.sql.execute(insert(tables.audit).values(actor="ana", action="found genuine", detail=""), done)


@contextmanager
def console(settings, session):
    flags = [
        f"--home={settings.home}",
        f"--database={settings.database}",
        f"--port={free_ports(1)[0]}",
        "--json",
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "dubio", "console", *flags], stdout=subprocess.PIPE
    ) as process:
        try:
            url = json.loads(process.stdout.readline())["url"]
            with httpx2.Client(
                base_url=url, cookies={COOKIE: session}, timeout=60, follow_redirects=True
            ) as client:
                while "Traffic by route" not in client.get("/overview").text:
                    time.sleep(1)
                yield client
        finally:
            process.terminate()


def measure(name, clients, path, cards):
    taken, rng = [[] for _ in clients], np.random.default_rng(0)
    for _, (client, size, times) in zip(range(2 * REQUESTS), cycle(zip(clients, SIZES, taken, strict=True))):
        address = path.format(case=10 * rng.integers(1, size // 10), card=f"{rng.choice(cards)}.0")
        begun = time.perf_counter()
        client.get(address).raise_for_status()
        times.append(1000 * (time.perf_counter() - begun))
    small, large = map(float, np.median(taken, axis=1))
    return {
        "page": name,
        "1,000 cases, ms": small,
        "1,000,000 cases, ms": large,
        "ratio": f"{large / small:.2f}",
        "its 95th percentile, ms": float(np.percentile(taken[1], 95)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--databases", nargs=2, default=["", ""], help="two empty ones of PostgreSQL; else SQLite"
    )
    options = parser.parse_args()
    pages = {
        "queue": "/",
        "case": "/cases/{case}",
        "settled": "/settled",
        "card": "/entities/card_id?value={card}",
        "search for a card, with its page": "/lookup?id={card}",
        "search for a case's number, with its page": "/lookup?id={case}",
        "queue, one transaction by its id": "/?search=t-0019999.0",
        "queue, a search that matches nothing": "/?search=nothing",
        "overview": "/overview",
    }
    with TemporaryDirectory() as folder, ExitStack() as running:
        source, clients = originals(Path(folder)), []
        for size, database in zip(SIZES, options.databases, strict=True):
            settings = Settings(home=Path(folder, str(size)), database=database)
            session = fill(settings, size, *source)
            if database:
                vacuum(settings)
            clients.append(running.enter_context(console(settings, session)))
        cards = source[1]["card_id"].take(of_whole_cards(source[1], min(SIZES))).to_pylist()
        print_table([measure(name, clients, path, cards) for name, path in pages.items()])


if __name__ == "__main__":
    main()
