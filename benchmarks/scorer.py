"""The scorer on a backlog, against a consumer that scores and commits one event at a time.

The peer is `dubio score --batch-size 1`: the same model, state and guarantee, without the batches.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks.memory import peak_gib
from benchmarks.reference_sets import SETS, model_for, parser
from benchmarks.tables import print_table
from dubio.infra.local import local_servers
from dubio.infra.topics import create_topics
from dubio.offline.publishing import publish, transaction_events
from tests import deployment

PEER_ROWS = 1000


def drain(settings, model, transactions, *flags):
    """Events a second from the first commit to the last, which leaves out start-up, and peak memory."""
    create_topics(settings)
    publish(settings, transaction_events(transactions), len(transactions))
    with deployment.scorer(settings, model, *flags) as scorer:
        deployment.wait_until_decided(settings, scorer, patience=1800)
        memory = peak_gib(scorer.pid)
    times = pd.to_datetime([decision["decided_at"] for decision in deployment.decisions(settings)])
    assert len(times) == len(transactions)
    return (times > times.min()).sum() / (times.max() - times.min()).total_seconds(), memory


def compare(name, model, data, settings):
    transactions = SETS[name][1].read(data).rows.transactions
    batched, memory = drain(replace(settings, prefix=f"{name}."), model, transactions)
    single, _ = drain(
        replace(settings, prefix=f"{name}.peer."), model, transactions[:PEER_ROWS], "--batch-size", 1
    )
    return {
        "set": name,
        "one at a time, events/s": single,
        "scorer, events/s": batched,
        "ratio": batched / single,
        "scorer's peak, GiB": f"{memory:.2f}",
    }


def main():
    options = parser(__doc__).parse_args()
    models = {name: model_for(name, options) for name in options.sets}
    with TemporaryDirectory() as home, local_servers(Path(home)) as servers:
        rows = [compare(name, model, options.data, servers.settings) for name, model in models.items()]
    print_table(rows)


if __name__ == "__main__":
    main()
