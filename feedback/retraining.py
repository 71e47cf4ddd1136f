"""One retraining: a challenger, the gate, and the winner's last lesson."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from ..models.arrays import Bools
from ..models.bundle import Bundle, Origin
from ..models.calibration import Calibration
from ..models.hardware import Hardware
from ..models.metrics.detection import Ranking
from ..models.model import Model, Predictor
from ..models.traffic import SAMPLE_ROWS, Traffic
from ..models.training import raw_logits
from ..models.updating import Examples, update
from ..stream.derivation import feed, model_inputs
from ..stream.scored import input_columns, read_inputs
from .delays import Delays
from .evidence import training_set
from .ledger import Ledger, Snapshot
from .registry import Event, Kind, Registry, Scores

HELD_OUT = 0.3
"""The latest share of what is new to the champion, which the gate judges on."""
FEWEST_FRAUDS = 20
"""On either side of the gate."""


@dataclass(frozen=True, kw_only=True)
class Job:
    champion: str
    snapshot: Snapshot
    seed: int
    reason: str

    def result(
        self, kind: Kind, finding: str, version: str | None = None, scores: Scores | None = None
    ) -> Event:
        why = f"Retrained {self.reason}: {finding}."
        return Event(
            kind=kind, version=version, by="feedback", why=why, snapshot=self.snapshot, scores=scores
        )


def retrain(job: Job, ledger: Ledger, registry: Registry, hardware: Hardware) -> Event:
    """What came of it. A winner is added to the registry, as `waiting`."""
    champion = registry.load(job.champion)
    contract, entries = champion.contract, job.snapshot.rows
    with ledger.held():
        rows, inputs, complaints = training_set(ledger, job.snapshot, contract)
        latest = ledger.rows(np.arange(entries - SAMPLE_ROWS, entries), input_columns(contract))
    features = model_inputs(*read_inputs(inputs, contract), contract)
    examples = Examples(features, rows.is_fraud.to_numpy(), rows.weight.to_numpy())
    del inputs

    judged, later = held_out(rows, champion.origin)
    fresh = (rows.time > _settled(champion.origin, complaints)).to_numpy()
    if lack := _lack(examples, fresh & ~later, judged, complaints):
        return job.result("postponed", lack)
    test = replace(examples[judged], weights=rows.share.to_numpy()[judged])

    challenger = _calibrated(
        update(champion.model, examples[~later], fresh[~later], job.seed, hardware), test, hardware
    )
    old, new = (_average_precision(model, test, hardware) for model in (champion.model, challenger))
    scores = Scores(old, new, int(test.is_fraud.sum()))
    finding = f"average precision {new:.3f} against the champion's {old:.3f}, on {scores.frauds:,} frauds"
    if not new > old:
        return job.result("rejected", finding, scores=scores)
    # The gate has had its use of the freshest rows, and they are the most valuable.
    winner = update(challenger, examples, later, job.seed, hardware)
    if not _average_precision(winner, test, hardware) > old:
        return job.result("rejected", f"{finding}, but the latest rows then spoiled it", scores=scores)

    usual = _traffic(champion, winner, latest, hardware)
    bundle = replace(champion, model=winner, usual=usual, origin=_origin(champion, rows, job.snapshot.at))
    return job.result("waiting", finding, registry.add(bundle), scores)


def held_out(rows: pd.DataFrame, champion: Origin) -> tuple[Bools, Bools]:
    """The rows that the gate judges on, and all from their start on, which the challenger must not see."""
    had_verdict = rows.first_heard <= (champion.known_at or -1)
    unseen = ((rows.time > champion.seen_until) & ~had_verdict & (rows.share > 0)).to_numpy()
    if not unseen.any():
        return unseen, unseen
    start = np.quantile(rows.time[unseen], 1 - HELD_OUT, weights=rows.share[unseen], method="inverted_cdf")
    later = (rows.time >= start).to_numpy()
    return unseen & later, later


def _settled(champion: Origin, complaints: Delays) -> float:
    """The time up to which the champion knew most of what there was to know."""
    if champion.known_at is None:
        return champion.seen_until
    return min(champion.seen_until, champion.known_at - (complaints.quantile(0.75) or 0))


def _lack(examples: Examples, lessons: Bools, judged: Bools, complaints: Delays) -> str | None:
    for part, use in ((lessons, "to learn from"), (judged, "to judge by")):
        frauds, genuine = (int((part & kind).sum()) for kind in (examples.is_fraud, ~examples.is_fraud))
        if min(frauds, genuine) < FEWEST_FRAUDS:
            hint = "" if complaints.is_known else ", and too few complaints to tell what silence means"
            return f"only {frauds:,} new frauds and {genuine:,} genuine payments {use}{hint}"
    return None


def _calibrated(model: Model, test: Examples, hardware: Hardware) -> Model:
    logits, weights = (
        raw_logits(model, test.features, hardware),
        torch.tensor(test.weights, dtype=torch.float32),
    )
    return replace(model, calibration=Calibration.fit(logits, torch.tensor(test.is_fraud), weights))


def _average_precision(model: Model, test: Examples, hardware: Hardware) -> float:
    scores = Predictor(model, hardware).predict(test.features).probability
    if not np.isfinite(scores).all():
        return 0
    return Ranking(test.is_fraud, scores).curve(test.weights).average_precision() or 0


def _traffic(champion: Bundle, winner: Model, latest: pa.Table, hardware: Hardware) -> Traffic:
    batch, derived = read_inputs(latest, contract := champion.contract)
    received = feed(batch, contract)
    forced = champion.completeness.incomplete(received) | champion.novelty.unfamiliar(received)
    return Traffic.of(
        Predictor(winner, hardware).predict(model_inputs(batch, derived, contract)), batch.amounts, forced
    )


def _origin(champion: Bundle, rows: pd.DataFrame, known_at: int) -> Origin:
    before = champion.origin
    return replace(
        before,
        rows=len(rows),
        frauds=int(rows.is_fraud.sum()),
        last_time=max(before.last_time, int(rows.time.max())),
        seen_until=int(rows.time[rows.source != "investigator"].to_numpy().max(initial=before.seen_until)),
        known_at=known_at,
        parent=champion.version,
    )
