"""How the rules and lists are doing, by the hits that the scorers recorded. Those in shadow count too."""

from collections import defaultdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from ...stream.batches import NAMES
from .backtest import PERIOD
from .tally import WEIGHED, Evidence, Sample, Tally, to_weigh

MOST_WEIGHED = 10_000
"""Of each rule's hits."""


class Performance(Struct, frozen=True, kw_only=True):
    """One rule's or list's record."""

    hit: Tally
    """All payments that it was true of, also in shadow and where another outranked it."""
    decided: int
    """Those that it decided."""
    last_hit: int
    """The latest one's time, in milliseconds."""


def performance(evidence: Evidence, since: int | None = None) -> dict[str, Performance]:
    """By name, for those with a hit. By default, in the last 30 days."""
    since = evidence.snapshot.at - PERIOD if since is None else since
    samples = defaultdict[str, Sample](lambda: Sample(WEIGHED, MOST_WEIGHED))
    sums = defaultdict[str, np.ndarray](lambda: np.zeros(3))
    latest: dict[str, int] = {}
    for chunk in evidence.ledger.scan(evidence.snapshot, since):
        hits = chunk["rule_hits"].cast(NAMES)
        names, rows = hits.flatten().dictionary_encode(), pc.list_parent_indices(hits).to_numpy()
        for place, name in enumerate(names.dictionary.to_pylist()):
            if len(own := rows[(names.indices.to_numpy() == place) & (chunk.times[rows] >= since)]):
                samples[name].add(table := to_weigh(chunk, own))
                decided = pc.equal(chunk["rule"].take(own), name).true_count
                sums[name] += len(own), table["amount"].to_numpy().clip(min=0).sum(), decided
                latest[name] = max(latest.get(name, 0), int(chunk.times[own].max()))
    if not samples:
        return {}

    facts = evidence.facts(pa.concat_tables(sample.rows for sample in samples.values()))

    def of(name: str) -> Performance:
        (payments, amount, decided), sample = sums[name].tolist(), samples[name]
        own: pd.DataFrame = facts[facts.entry.isin(sample.rows["entry"].to_numpy())]
        hit = Tally.of(evidence.weighed(own, sample.every), int(payments), amount)
        return Performance(hit=hit, decided=int(decided), last_hit=latest[name])

    return {name: of(name) for name in sorted(samples)}
