"""Back-testing rules on a history, which becomes a ledger for the purpose, and back-tests as tables."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from .. import clock
from ..feedback.labels.decoding import LABELS
from ..feedback.ledger.ledger import Ledger
from ..feedback.rules.backtest import Backtest
from ..feedback.rules.tally import Tally
from ..models.bundle import Contract
from ..models.progress import Progress, silently
from ..stream.batches import TIME
from ..stream.codecs.scored import scored_table, undecided_table
from ..stream.decider import REVIEW_WINDOW, Decider
from ..stream.offline_scorer import OfflineScorer
from ..stream.rules.checks import Names
from ..stream.state.stores import MemoryStore
from .history import History
from .period import BATCH, Period, features_sent
from .report.table import Table


@contextmanager
def as_ledger(
    period: Period, decider: Decider | None, label_delay: int, progress: Progress = silently
) -> Iterator[Ledger]:
    """A temporary ledger: the period as the decider would have scored it, and earlier rows as backfill."""
    history, now = period.history, int(period.history.transactions.times[-1])
    if decider and history.tokens:
        decider.bundle.model.vocabulary.accept(history.tokens.text)
    scorer = decider and OfflineScorer(decider, MemoryStore(period.starting_state(decider.contract)))
    with TemporaryDirectory(prefix="dubio-") as folder:
        ledger = Ledger(Path(folder))
        for start in range(0, len(history), BATCH):
            progress("Scoring" if scorer else "Preparing", start, len(history))
            batch = history.transactions[start : start + BATCH]
            live = start + np.arange(len(batch)) >= period.start
            if scorer:
                scored = scorer.decide(batch, np.full(len(batch), clock.now()), live)
                decisions = scored.decisions.table(batch.times[live], REVIEW_WINDOW)
                rows = scored_table(batch, live, scored, scorer.decider.contract.derived, decisions)
            else:
                rows = undecided_table(batch, live)
            ledger.scored.append(rows, {}, now)
        ledger.labels.append(_labels(history[~np.isnan(history.labels)], label_delay), {}, now)
        yield ledger


def names_in(period: Period, contract: Contract | None) -> Names:
    """What rules may name when they are tested on a history."""
    known = Names.of(contract, may_challenge=True) if contract else Names(may_challenge=True)
    return known.with_sent(features_sent(period.history))


def _labels(labelled: History, delay: int) -> pa.Table:
    """Their times count as assumed, so that no delay is learned, and a row without a label stays unknown."""
    stated, rows = labelled.label_times, len(labelled)
    times = pa.array(
        np.where(np.isnan(stated), labelled.transactions.times + delay, stated).astype(np.int64), TIME
    )
    columns = {
        "transaction_id": labelled.transactions.ids,
        "is_fraud": labelled.labels == 1,
        "source": pa.repeat("chargeback", rows),
        "timestamp": times,
        "fraud_type": labelled.fraud_types,
        "arrived_at": times,
        "time_assumed": pa.repeat(True, rows),
        "presumed": pa.repeat(False, rows),
    }
    return pa.table(columns, schema=LABELS)


def described(tested: Backtest) -> Iterator[str | Table]:
    """For the terminal."""
    yield f"{tested.rule}: {tested.then} when {tested.when}"
    if tested.payments:
        days = f"from {tested.days[0].day} to {tested.days[-1].day}"
        share = tested.hit.payments / tested.payments
        yield f"It hits {tested.hit.payments:,} of {tested.payments:,} payments ({share:.2%}) {days}."
    if tested.hit.payments or (tested.in_backfill and tested.in_backfill.payments):
        tallies = {
            "all hits": tested.hit,
            "what it adds": tested.added,
            "in backfill": tested.in_backfill,
        }
        yield tally_table("Hits", {name: tally for name, tally in tallies.items() if tally})
    if tested.by_model or tested.overlaps:
        shared = "".join(f" {name} shares {count:,}." for name, count in tested.overlaps.items())
        yield f"The model settles {tested.by_model:,} alike, and other rules {tested.by_rules:,}.{shared}"
    if tested.hit.payments:
        days_hit = [one for one in tested.days if one.hits]
        rows = [[one.day, f"{one.payments:,}", f"{one.hits:,}", f"{one.frauds:,}"] for one in days_hit]
        yield Table("Days with hits", ["day", "payments", "hits", "labelled frauds"], rows)
        labels = {True: "fraud", False: "genuine", None: ""}
        rows = [
            [
                one.transaction_id,
                clock.stamp(one.timestamp),
                f"{one.amount:,.2f}",
                labels[one.is_fraud],
                one.before or "",
            ]
            for one in tested.examples
        ]
        yield Table("Examples", ["transaction", "time", "amount", "label", "without the rule"], rows)
    yield from tested.notes
    yield from (f"Needs confirmation: {concern}" for concern in tested.concerns)


def tally_table(title: str, tallies: dict[str, Tally]) -> Table:
    rows = [
        [
            name,
            *(
                f"{figure:,.0f}"
                for figure in (one.payments, one.amount, one.frauds, one.genuine, one.unknown)
            ),
            "" if one.precision is None else f"{one.precision:.0%}",
        ]
        for name, one in tallies.items()
    ]
    return Table(title, ["", "payments", "amount", "frauds", "genuine", "unknown", "precision"], rows)
