"""What profiles cost: for one busy value, and in the scorer. It needs no data."""

import argparse
import time
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks import pipelines
from benchmarks.tables import print_tables
from benchmarks.throughput import RUNS, drain, warm_state
from dubio.cli.app import main as dubio
from dubio.clock import DAY
from dubio.demo.simulator import simulate
from dubio.models.bundle import Contract
from dubio.models.data.features import Schema
from dubio.models.data.profiles import MERCHANT
from dubio.models.data.roles import Roles
from dubio.models.storage import MANIFEST, load_bundle
from dubio.offline.entity_search.candidates import groups_of
from dubio.offline.options import Reading
from dubio.offline.period import Period
from dubio.stream.profiles.derivation import derive
from dubio.stream.profiles.engine import apply, profiles_of
from tests.stream.batches import payments

BATCH, SPAN, FRAUD_RATE = 100, 90 * DAY, 0.05
TRAINED_UNTIL, STREAMED_FROM = "2025-01-15", "2025-02-01"
MORE_ENTITIES = ("device_id", "ip", "card_id+merchant_category")


def busy_value(count):
    """One merchant with every statistic, paid so often in 90 days, each time by a new card."""
    contract = Contract(
        roles=Roles(card="card", merchant="merchant"),
        schema=Schema(),
        derived=(),
        currency=None,
        label_delay=DAY,
    )
    contract = contract.declaring(
        one for group in groups_of(MERCHANT, contract, ()).values() for one in group
    )
    rng = np.random.default_rng(0)
    times = np.sort(rng.integers(SPAN, size=count)) + 20_000 * DAY
    batch = payments([(f"c-{row}", moment, 20, "m") for row, moment in enumerate(times.tolist())])
    labels, state, seconds, most = (rng.random(count) < FRAUD_RATE).astype(float), {}, [], 0
    for outcomes in profiles_of(contract).outcomes:
        state |= outcomes.count(batch, labels, np.full(count, np.nan), merged=True)
    for start in range(0, count, BATCH):
        part, began = batch[start : start + BATCH], time.process_time()
        apply(derive(part, part.times, state, contract).updates, state)
        seconds.append(time.process_time() - began)
        most = max(most, sum(len(table["m"]) for table in state.values()))
    return {"payments": count, "most bytes": most, "µs a payment": median(seconds) / BATCH * 1e6}


def model_of(history, folder, *flags):
    if not (folder / MANIFEST).exists():
        arguments = [str(history), "--until", TRAINED_UNTIL, "--out", str(folder), *flags]
        assert dubio(["train", *arguments]) == 0
    return folder


def runs_of(folder, cards):
    """For each model, the arguments of `drain`: the same payments, on a month of warm profiles."""
    folder.mkdir(parents=True, exist_ok=True)
    simulate(cards=cards, days=50).to_parquet(history := folder / "simulated.parquet")
    more = [flag for entity in MORE_ENTITIES for flag in ("--entity", entity)]
    models = {
        "cards and merchants": model_of(history, folder / "simulated", "--no-search"),
        "three more, searched": model_of(history, folder / "simulated-searched", *more),
        "three more, every statistic": model_of(history, folder / "simulated-entities", *more, "--no-search"),
    }
    for name, model in models.items():
        contract = load_bundle(model).contract
        period = Period.read([history], Reading(since=STREAMED_FROM), contract)
        records = pipelines.records_of(period.rows.transactions)
        yield name, (records, partial(pipelines.scorer, model=model), warm_state(period, contract))


def scorer_speed(runs):
    with pipelines.servers() as settings:
        rates = [{name: drain(settings, *run) for name, run in runs.items()} for _ in range(RUNS)]
    first = next(iter(runs))
    return [
        {
            "profiles": name,
            "events/s": median(run[name] for run in rates),
            "share": f"{median(run[name] / run[first] for run in rates):.0%}",
        }
        for name in runs
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, default=Path("build/models"), help="reused if they are there")
    parser.add_argument("--cards", type=int, default=6000)
    options = parser.parse_args()
    print_tables({"one busy value": [busy_value(count) for count in (1000, 1_000_000)]})
    print_tables({"the scorer": scorer_speed(dict(runs_of(options.models, options.cards)))})


if __name__ == "__main__":
    main()
