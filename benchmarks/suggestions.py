"""How well a rule that is suggested from an attack's first 20 payments stops its later ones."""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.attacks import KINDS, attack
from benchmarks.tables import print_table
from dubio.clock import DAY
from dubio.demo.simulator import simulate
from dubio.feedback.rules.backtester import Backtester
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.models.storage import load_bundle
from dubio.models.training.recipes import choose_recipe
from dubio.offline.options import Reading
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.rule_tests import as_ledger
from dubio.offline.training import contract_of, train
from dubio.stream.decider import Decider

CASES, UNLABELLED = 20, 20


def simulator_model():
    """Of other cards, with the profiles of cards and merchants."""
    history = read_history([simulate(cards=1000, days=40, seed=0)])
    return train(Period.of(history), contract_of(history), choose_recipe("quick"))[0]


def trial(payments, attacked, decider=None):
    """The suggestion, when the ledger ends 20 payments after the cases, and its hits on what came later."""
    frame = pd.concat([payments, attacked]).sort_values("timestamp", kind="stable", ignore_index=True)
    history = Period.read([frame], Reading(), decider and decider.contract, kept=["ip", "device_id"]).history
    now = attacked.timestamp.iloc[CASES + UNLABELLED].value // 10**6
    # Only frauds are ever reported, each a week after its payment.
    is_reported = (history.labels == 1) & (history.transactions.times < now - 7 * DAY)
    so_far = Period.of(replace(history, labels=np.where(is_reported, 1, np.nan)), until=now)
    with as_ledger(so_far, None, 7 * DAY) as ledger:
        began = time.process_time()
        suggested = Backtester(ledger).suggest(attacked.transaction_id[:CASES].tolist())
        seconds = time.process_time() - began
    hits = []
    with as_ledger(Period.of(history, since=now), decider, 7 * DAY) as ledger:
        if suggested.rule:
            Backtester(ledger).test(
                suggested.rule, since=now, on_hits=lambda rows: hits.append(rows.to_pandas())
            )
    later = frame[frame.timestamp >= pd.Timestamp(now, unit="ms", tz="UTC")]
    hits = pd.concat(hits) if hits else pd.DataFrame(columns=["transaction_id", "before"])
    is_hit, of_attack = (later.transaction_id.isin(one.transaction_id) for one in (hits, attacked))
    return {
        "rule": suggested.rule and suggested.rule.when,
        "stopped": is_hit[of_attack].mean(),
        "genuine": is_hit[later.is_fraud == 0].mean(),
        "model": (hits.before[hits.transaction_id.isin(attacked.transaction_id)] == "decline").mean(),
        "seconds": seconds,
    }


def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--seeds", nargs="+", type=int, default=range(200, 210))
    arguments.add_argument("--model", type=Path, help="one of the simulator; else a quick one is trained")
    options = arguments.parse_args()
    decider = Decider(load_bundle(options.model) if options.model else simulator_model(), DEFAULT_POLICY)
    trials = []
    for seed in options.seeds:
        payments = simulate(cards=2000, days=22, seed=seed)
        start = payments.timestamp.iloc[0] + pd.Timedelta(days=14 + np.random.default_rng(seed).random())
        for kind in KINDS:
            trials.append({"attack": kind} | trial(payments, attack(kind, payments, start, seed), decider))
            print(seed, *trials[-1].values(), flush=True)
    print_table(
        [
            {
                "attack": kind,
                "meet both aims": f"{((own.stopped >= 0.9) & (own.genuine < 0.001)).sum()} of {len(own)}",
                "stopped, median": f"{own.stopped.median():.1%}",
                "worst": f"{own.stopped.min():.1%}",
                "genuine, median": f"{own.genuine.median():.3%}",
                "its worst": f"{own.genuine.max():.3%}",
                "of which the model declines": f"{own.model.mean():.0%}",
                "seconds": own.seconds.median(),
            }
            for kind, own in pd.DataFrame(trials).groupby("attack", sort=False)
        ]
    )


if __name__ == "__main__":
    main()
