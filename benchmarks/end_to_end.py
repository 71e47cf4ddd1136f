"""Each test set through `dubio produce`, Kafka, the scorer and the feedback service, against `predict`."""

import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from benchmarks.memory import peak_gib
from benchmarks.reference_sets import SETS, model_for, parser
from benchmarks.tables import print_table
from dubio.cli.app import main as dubio
from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.kafka.topics import create_topics
from dubio.infra.local import local_servers
from dubio.models.storage import load_bundle
from dubio.offline.examples import derive_period
from tests import deployment
from tests.conftest import wait_until

NO_BUDGET = "--review-budget", "none"
"""A budget's threshold depends on the order in which the partitions are read."""
FROZEN = "--retrain-every", "never", "--extra-reviews", "0", "--audit-approvals", "0", "--audit-declines", "0"
SPEED = "21600"
"""A day in four seconds, which leaves the feedback service time to count its labels."""
SETTLING = 20
"""Seconds for it to count the backfill."""


def run(name, model, data, settings):
    split, flags = SETS[name][1], deployment.server_flags(settings)
    create_topics(settings)
    predicted = settings.home / f"{name}.parquet"
    assert dubio(["predict", str(model), *split.arguments(data), *NO_BUDGET, "--out", str(predicted)]) == 0
    flags += ["--model", str(model)]
    with (
        deployment.scorer(settings, model, fresh=True) as scorer,
        deployment.feedback(settings, model, *FROZEN, *NO_BUDGET, fresh=True),
    ):
        if split.since:
            assert dubio(["backfill", *map(str, split.files(data)), "--until", split.since, *flags]) == 0
            deployment.wait_until_decided(settings, scorer, patience=1800)
            start = split.read(data).rows.transactions.times[0]
            wait_until(lambda: Ledger(settings.ledger).now > start - DAY, patience=1800, pause=1)
            time.sleep(SETTLING)
        assert dubio(["produce", *split.arguments(data), "--with-labels", "--speed", SPEED, *flags]) == 0
        deployment.wait_until_decided(settings, scorer, patience=1800)
        memory = peak_gib(scorer.pid)

    contract = load_bundle(model).contract
    period = split.read(data, contract)
    ids = period.rows.transactions.ids
    received = pd.DataFrame(deployment.decisions(settings)).set_index("transaction_id")
    live = received[~received.index.duplicated()].reindex(ids)
    offline = pd.read_parquet(predicted).set_index("transaction_id").loc[ids]

    columns = [f"derived.{feature}" for feature in contract.derived]
    seen = deployment.scored(settings).select(["transaction_id", *columns]).to_pandas()
    seen = seen.set_index("transaction_id").loc[ids].to_numpy()
    computed = derive_period(period, contract, period.starting_state(contract))
    return {
        "set": name,
        "rows": len(ids),
        "lost": int(live.route.isna().sum()),
        "doubled": int(received.index.duplicated().sum()),
        "other action": int((live.action != offline.action).sum()),
        "other route": int((live.route != offline.route).sum()),
        "other features": f"{(~np.isclose(seen, computed, rtol=0, atol=0, equal_nan=True)).mean():.2%}",
        "largest score gap": f"{(live.fraud_probability - offline.fraud_probability).abs().max():.0e}",
        "AP": average_precision_score(period.rows.labels, live.fraud_probability),
        "predict's AP": average_precision_score(period.rows.labels, offline.fraud_probability),
        "scorer's peak, GiB": f"{memory:.2f}",
    }


def main():
    options = parser(__doc__).parse_args()
    models = {name: model_for(name, options) for name in options.sets}
    with TemporaryDirectory() as home, local_servers(Path(home)) as servers:
        rows = [
            run(name, model, options.data, replace(servers.settings, prefix=f"{name}."))
            for name, model in models.items()
        ]
    print_table(rows)


if __name__ == "__main__":
    main()
