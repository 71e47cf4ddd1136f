"""What follows from the ledger as time passes. The service and a replay each drive this by their clock."""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import cache, partial

import pandas as pd

from ..errors import InputError
from ..models.budget import within_budget
from ..models.bundle import Bundle
from ..models.policy import Policy
from ..models.traffic import SAMPLE_ROWS, Traffic, drift
from ..models.uncertainty import Prediction
from ..stream.clock import DAY
from ..stream.decider import FORCED_REASONS
from ..stream.stores import Store
from .ledger import Ledger
from .merchant_days import MerchantDays
from .registry import Event, Registry
from .retraining import Job
from .triggers import Triggers

FEWEST_FOR_DRIFT = 2000
REVIEWS_IN_WINDOW = 200
"""A budget is fitted to as much traffic as it gives this many reviews: enough for an error of about 7%."""
LONGEST_WINDOW = 500_000

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plan:
    policy: Policy = field(default_factory=Policy)
    triggers: Triggers = field(default_factory=Triggers)
    automatic_promotion: bool = True
    retention: int = 400 * DAY
    seed: int = 0


class Loop:
    """After each `tick`, `champion` and `policy` are what the scorers should run."""

    def __init__(
        self,
        plan: Plan,
        ledger: Ledger,
        registry: Registry,
        store: Callable[[], Store],
        retrain: Callable[[Job], Future[Event]],
    ) -> None:
        self._plan, self._ledger, self._registry, self._retrain = plan, ledger, registry, retrain
        self._merchant_days = cache(lambda: MerchantDays(ledger, store()))
        self._retraining: tuple[Job, Future[Event]] | None = None
        self._tuned: tuple[str, int] | None = None
        self._unreadable: str | None = None
        self.champion: Bundle | None = None
        self.policy = plan.policy

    @property
    def is_retraining(self) -> bool:
        return self._retraining is not None

    def tick(self, now: int) -> None:
        self._ledger.tidy(keep_from=now - self._plan.retention)
        if not (champion := self._follow_registry()):
            return
        if champion.contract.roles.merchant:
            self._merchant_days().refresh(now, champion.contract.label_delay)
        if not self._retraining:
            self._start_retraining_if_due(now, champion)
        if self._retraining and self._retraining[1].done():
            (job, result), self._retraining = self._retraining, None
            event = self._registry.settle(result.result(), job.champion, self._plan.automatic_promotion)
            _log.info("%s %s", event.why, " ".join(filter(None, (event.kind.capitalize(), event.version))))
        self._hold_budget(self._follow_registry() or champion)

    def _follow_registry(self) -> Bundle | None:
        version = self._registry.read().champion
        if version and (not self.champion or version != self.champion.version):
            try:
                self.champion = self._registry.load(version)
            except InputError as error:
                if version != self._unreadable:
                    _log.error("%s Or choose another with `dubio models rollback` or `promote`.", error)
                self._unreadable = version
        return self.champion

    def _start_retraining_if_due(self, now: int, champion: Bundle) -> None:
        plan, ledger = self._plan, self._ledger
        measure_drift = partial(self._drift, champion)
        if reason := plan.triggers.reason(now, champion.origin, self._registry.read(), ledger, measure_drift):
            _log.info("Retraining %s.", reason)
            job = Job(champion=champion.version, snapshot=ledger.snapshot(now), seed=plan.seed, reason=reason)
            self._retraining = job, self._retrain(job)

    def _drift(self, champion: Bundle) -> float | None:
        own = _traffic_of(champion, self._ledger.latest_decisions(SAMPLE_ROWS))
        return drift(champion.usual.probability, own.probability) if len(own) >= FEWEST_FOR_DRIFT else None

    def _hold_budget(self, champion: Bundle) -> None:
        """Fit the threshold to the latest traffic, and make up for what that traffic overspent."""
        if (budget := self._plan.policy.budget) is None:
            return
        window, rows = (
            int(min(REVIEWS_IN_WINDOW / (budget or 1), LONGEST_WINDOW)),
            self._ledger.scored.mark.entries,
        )
        if self._tuned and self._tuned[0] == champion.version and rows - self._tuned[1] < window / 40:
            return  # a threshold that moved with every batch would only be harder to explain
        recent = self._ledger.latest_decisions(window)
        overspent = max(0, (recent.route == "review").sum() - budget * len(recent)) / (window / 4)
        traffic = _traffic_of(champion, recent)
        # Until a model has scored enough traffic, its held-out rows make up the number.
        traffic = (
            champion.usual.followed_by(traffic)[-max(len(traffic), window // 4) :]
            if len(traffic)
            else champion.usual
        )
        self.policy, self._tuned = (
            within_budget(self._plan.policy, traffic, overspent),
            (champion.version, rows),
        )


def _traffic_of(bundle: Bundle, decisions: pd.DataFrame) -> Traffic:
    own = decisions[decisions.model_version == bundle.version]
    scores = Prediction(
        *(own[name].to_numpy() for name in ("fraud_probability", "entropy", "mutual_information"))
    )
    return Traffic.of(scores, own.amount.to_numpy(), own.reason.isin(FORCED_REASONS).to_numpy())
