"""Large ledgers for benchmarks: a simulated day as a real model scored it, repeated under other ids."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dubio import clock
from dubio.clock import DAY, MINUTE
from dubio.demo.simulator import simulate
from dubio.feedback.labels.decoding import LABELS
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.models.storage import load_bundle, save_bundle
from dubio.models.training.recipes import RECIPES
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of, train
from dubio.stream.batches import TIME
from dubio.stream.codecs.scored import scored_table
from dubio.stream.decider import REVIEW_WINDOW, Decider

CARDS, MERCHANTS = 100_000, 5000
FRAUDS, REVIEWS = 0.003, 0.01
"""Shares of the payments. A fraud is charged back after a median of 20 days, and a review has a verdict."""


def prepare(folder):
    """Train the model and score its history, unless the folder has both."""
    if not (folder / "scored.arrows").exists():
        history = read_history([simulate(cards=1000, days=45)])
        period, contract, batch = Period(history, 0), contract_of(history), history.transactions
        bundle = save_bundle(train(period, contract, RECIPES["quick"])[0], folder / "model")
        live = np.ones(len(batch), bool)
        scored = Decider(bundle, DEFAULT_POLICY).decide(
            batch, batch.times, live, period.starting_state(contract)
        )
        rows = scored_table(
            batch, live, scored, contract.derived, scored.decisions.table(batch.times, REVIEW_WINDOW)
        )
        with pa.ipc.new_stream(folder / "scored.arrows", rows.schema) as stream:
            stream.write_table(rows[len(rows) // 2 :])


def named(prefix, numbers):
    return pc.binary_join_element_wise(prefix, pa.array(numbers).cast(pa.string()), "")


def labels(numbers, times, is_fraud=True, source="chargeback"):
    same = {"source": source, "time_assumed": False, "presumed": False}
    times, is_fraud = (np.broadcast_to(one, len(numbers)).copy() for one in (times, is_fraud))
    columns = {
        "transaction_id": named("t-", numbers),
        "is_fraud": is_fraud,
        "fraud_type": pa.nulls(len(numbers)),
    }
    columns |= dict.fromkeys(["timestamp", "arrived_at"], pa.array(times, TIME))
    return pa.table(
        columns | {name: pa.repeat(one, len(numbers)) for name, one in same.items()}, schema=LABELS
    )


class Payments:
    """Makes scored rows. The id of payment number N is `t-N`."""

    def __init__(self, folder):
        self._originals = pa.ipc.open_stream(folder / "scored.arrows").read_all().combine_chunks()
        self.rng = np.random.default_rng(0)

    def rows(self, first, times):
        count, rng = len(times), self.rng
        rows = self._originals.take(rng.integers(len(self._originals), size=count))
        unreviewed = pc.if_else(pc.equal(rows["action"], "decline"), "declined", "approved")
        own = {
            "transaction_id": named("t-", first + np.arange(count)),
            "card_id": named("c-", rng.integers(CARDS, size=count)),
            "merchant_id": named("m-", (MERCHANTS * rng.random(count) ** 3).astype(int)),
            "route": pc.if_else(rng.random(count) < REVIEWS, "review", unreviewed),
            "review_chance": pa.repeat(pa.scalar(1, pa.float32()), count),
        } | dict.fromkeys(["timestamp", "decided_at"], pa.array(times, TIME))
        for name, column in own.items():
            rows = rows.set_column(rows.column_names.index(name), name, column)
        rows = rows.append_column("partition", pa.repeat(pa.scalar(0, pa.int32()), count))
        return rows.append_column("offset", pa.array(first + np.arange(count)))


def fill(settings, folder, size, a_day):
    """A ledger that ends now, written a day at a time and tidied as the service would.

    It goes on where it was if it is interrupted, and gives the seconds of this run.
    """
    begun, ledger, payments = time.perf_counter(), Ledger(settings.ledger), Payments(folder)
    bundle = load_bundle(folder / "model")
    Registry(settings.registry).adopt(bundle, "For a benchmark.")
    written, rng = ledger.scored.mark.entries, payments.rng
    start = ledger.scored.oldest if written else clock.now() - size * DAY // a_day
    frauds = np.flatnonzero(rng.random(size, np.float32) < FRAUDS)
    reported = start + frauds * DAY // a_day + (20 * DAY * rng.lognormal(0, 0.7, len(frauds))).astype(int)
    for first in range(written, size, step := min(a_day, 500_000)):
        times = start + np.arange(first, min(first + step, size)) * DAY // a_day
        ledger.scored.append(rows := payments.rows(first, times), {}, now := int(times[-1]))
        reviewed = np.flatnonzero(pc.equal(rows["route"], "review"))
        verdicts = labels(
            first + reviewed, times[reviewed] + MINUTE, np.isin(first + reviewed, frauds), "investigator"
        )
        due = (times[0] <= reported) & (reported <= now)
        ledger.labels.append(pa.concat_tables([verdicts, labels(frauds[due], reported[due])]), {}, now)
        ledger.tidy(0)
    ledger.vacuum(at_once=True)
    return time.perf_counter() - begun
