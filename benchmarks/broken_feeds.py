"""What the default policy makes of each clean test set, and of the same payments through a broken feed."""

import logging
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.reference_sets import SETS, TITLES, model_for, parser
from benchmarks.tables import print_table
from dubio.clock import DAY
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.models.storage import load_bundle
from dubio.stream.decider import Decider, Recent
from dubio.stream.offline_scorer import OfflineScorer
from dubio.stream.state.stores import MemoryStore

ROWS = 2000
"""From the moment at which the feed breaks, and again from that at which it is mended."""


def respelled(texts):
    return np.where(np.equal(texts, None), None, "x" + texts.astype(str).astype(object))


def with_numbers(change):
    return lambda batch: replace(
        batch, features=replace(batch.features, numeric=change(batch.features.numeric))
    )


def every_third_column_rescaled(numeric):
    return np.where(np.arange(numeric.shape[1]) % 3 == 0, numeric * 1000, numeric)


BREAKS = {
    "none": lambda batch: batch,
    "amounts × 100": lambda batch: replace(batch, amounts=batch.amounts * 100),
    "amounts ÷ 100": lambda batch: replace(batch, amounts=batch.amounts / 100),
    "merchants respelled": lambda batch: replace(batch, merchants=respelled(batch.merchants)),
    "dates a year early": lambda batch: replace(batch, times=batch.times - 365 * DAY),
    "categories respelled": lambda batch: replace(
        batch, features=replace(batch.features, categorical=respelled(batch.features.categorical))
    ),
    "numbers × 1,000, a third of them": with_numbers(every_third_column_rescaled),
    "numbers one column along": with_numbers(lambda numeric: np.roll(numeric, 1, axis=1)),
}


def decide(decider, batches, state, recent):
    """The decisions, and the state and recent traffic after them."""
    state, tables = {name: dict(table) for name, table in state.items()}, []
    scorer = OfflineScorer(decider, MemoryStore(state), recent)
    for batch, sent_at, live in batches:
        scored = scorer.decide(batch, sent_at, live)
        tables.append(scored.decisions.table(batch.times[live], 0).to_pandas())
    return pd.concat(tables, ignore_index=True), state, scorer.recent


def figures(decisions, is_fraud):
    declined = (decisions.action == "decline").to_numpy()
    return {
        "`certain`": f"{(decisions.reason == 'certain').mean():.1%}",
        "`degraded`": f"{(decisions.reason == 'degraded').mean():.2%}",
        "reviewed": f"{(decisions.route == 'review').mean():.2%}",
        "genuine declined": f"{declined[~is_fraud].mean():.2%}",
        "frauds declined": f"{declined[is_fraud].sum()} of {is_fraud.sum()}",
    }


def named(decisions):
    names = decisions.degraded.explode().value_counts().index.tolist()
    return ", ".join(names[:2]) + (f" and {len(names) - 2} more" if len(names) > 2 else "")


def main():
    options = parser(__doc__).parse_args()
    logging.disable(logging.WARNING)
    clean, broken = [], []
    for name in options.sets:
        bundle = load_bundle(model_for(name, options))
        contract, decider = bundle.contract, Decider(bundle, DEFAULT_POLICY)
        period = SETS[name][1].read(options.data, contract)
        rows, is_fraud = period.rows.transactions, period.rows.labels == 1
        start = period.starting_state(contract)
        decisions, *_ = decide(decider, period.batches(contract, "", lambda *_: None), start, Recent())
        clean.append({"": TITLES[name], **figures(decisions, is_fraud), "named": named(decisions)})

        half = len(rows) // 2
        before = replace(period, history=period.history[: period.start + half])
        _, *memory = decide(decider, before.batches(contract, "", lambda *_: None), start, Recent())
        during, after = slice(half, half + ROWS), slice(half + ROWS, half + 2 * ROWS)
        for fault, spoil in BREAKS.items():
            if not applies(fault, contract):
                continue
            live = np.ones(ROWS, bool)
            batches = [
                (spoil(rows[during]), rows.times[during], live),
                (rows[after], rows.times[after], live),
            ]
            decisions, *_ = decide(decider, batches, *memory)
            mended = figures(decisions[ROWS:], is_fraud[after])
            broken.append(
                {"": TITLES[name], "break": fault, "named": named(decisions[:ROWS])}
                | figures(decisions[:ROWS], is_fraud[during])
                | {f"afterwards {column}": mended[column] for column in ("`degraded`", "genuine declined")}
            )
    print_table(clean)
    print_table(broken)


def applies(fault, contract):
    schema = contract.schema
    needs = {
        "merchants": contract.roles.merchant,
        "categories": schema.categorical,
        "numbers": schema.numeric,
    }
    return bool(needs.get(fault.split()[0], True))


if __name__ == "__main__":
    main()
