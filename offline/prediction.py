"""Batch prediction: deciding a history as the live scorer would have."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet

from ..errors import InputError
from ..models.progress import Progress, silently
from ..stream.decider import REVIEW_WINDOW, Decider, Scored
from ..stream.offline_scorer import OfflineScorer
from ..stream.redaction.escaping import write_csv
from ..stream.state.stores import MemoryStore
from .period import Period


def score_period(period: Period, decider: Decider, progress: Progress = silently) -> Iterator[Scored]:
    contract = decider.contract
    if tokens := period.history.tokens:
        decider.bundle.model.vocabulary.accept(tokens.text)
    scorer = OfflineScorer(decider, MemoryStore(period.starting_state(contract)))
    for batch, sent_at, live in period.batches(contract, "Scoring", progress):
        yield scorer.decide(batch, sent_at, live)


def predict(period: Period, decider: Decider, progress: Progress = silently) -> pa.Table:
    """The decision's fields for each of the period's rows, in time order, as if decided on the spot."""
    decisions = (scored.decisions for scored in score_period(period, decider, progress))
    return pa.concat_tables(batch.table(batch.transactions.times, REVIEW_WINDOW) for batch in decisions)


def check_destination(path: Path) -> None:
    """Refuse before the work what `write_decisions` would fail on after it."""
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"{path}: decisions are written as .csv or .parquet. Give --out one of those.")
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --out the name of a file.")
    path.parent.mkdir(parents=True, exist_ok=True)


def write_decisions(decisions: pa.Table, path: Path) -> None:
    if path.suffix.lower() == ".parquet":
        pyarrow.parquet.write_table(decisions, path)
    else:
        write_csv(decisions, path)
