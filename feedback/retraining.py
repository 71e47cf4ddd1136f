"""One retraining: a challenger that starts from the champion, and goes through the gate."""

from dataclasses import dataclass

from ..models.bundle import Origin
from ..models.hardware import Hardware
from ..models.recipes import RECIPES
from ..models.updating import update
from .delays import Delays
from .gate import Gate
from .ledger import Ledger, Snapshot
from .registry import Event, Kind, Registry, Scores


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
    gate = Gate.of(ledger, registry, job.snapshot, champion)
    examples, later, recipe = gate.examples, gate.later, RECIPES[champion.origin.recipe]
    fresh = (gate.rows.time > _settled(champion.origin, gate.complaints)).to_numpy()
    ruling = gate.rule(
        fresh,
        recipe,
        lambda: update(champion.model, examples[~later], fresh[~later], recipe, job.seed, hardware),
        lambda challenger: update(challenger, examples, later, recipe, job.seed, hardware),
        hardware,
    )
    version = registry.add(ruling.winner) if ruling.winner else None
    return job.result(ruling.kind, ruling.finding, version, ruling.scores)


def _settled(champion: Origin, complaints: Delays) -> float:
    """The time up to which the champion knew most of what there was to know."""
    if champion.known_at is None:
        return champion.seen_until
    return min(champion.seen_until, champion.known_at - (complaints.quantile(0.75) or 0))
