"""The feedback loop: retention, rollback, fraud cards, outcomes, retraining and the support set.

The service and a replay each drive it by their own clock.
"""

import logging
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache, partial

import pandas as pd

from ..clock import DAY
from ..errors import InputError
from ..models.bundle import Bundle
from ..models.data.profiles import Counter
from ..models.fewshot.support import Support
from ..models.policy.policy import DEFAULT_POLICY, Policy
from ..stream.profiles.engine import profiles_of
from ..stream.state.stores import Store
from .ledger.accusations import Accusations
from .ledger.ledger import Ledger
from .ledger.shared_sums import expire_sums
from .retraining.auto_rollback import AutoRollback
from .retraining.job import Job
from .retraining.registry import Event, Registry
from .retraining.triggers import Triggers, drift_of
from .updaters.fraud_cards import NO_CARDS, USUAL_BLOCK, FraudCards
from .updaters.outcomes import FOLLOWED, MOST_REPORTS, OutcomeUpdater
from .updaters.shared_outcomes import copy_sums
from .updaters.support_set import SupportSetUpdater

_log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The feedback loop's configuration."""

    policy: Policy = DEFAULT_POLICY
    triggers: Triggers = field(default_factory=Triggers)
    automatic_promotion: bool = True
    extra_reviews: float = 0
    """The share of traffic that may be reviewed for resembling a verified fraud."""
    block_cards: int | None = USUAL_BLOCK
    """How long a card is declined after a fraud label; None for not at all."""
    retention: int = 400 * DAY
    seed: int = 0


class Loop:
    """The feedback loop. After each `tick`, scorers should run its `champion`, `policy` and `support`."""

    def __init__(
        self,
        plan: Plan,
        ledger: Ledger,
        registry: Registry,
        store: Callable[[], Store],
        retrain: Callable[[Job], Future[Event]],
        *,
        is_replay: bool = False,
    ) -> None:
        self._is_replay = is_replay
        self._plan, self._ledger, self._registry, self._retrain = plan, ledger, registry, retrain
        self._outcomes = lru_cache(1)(
            lambda contract: OutcomeUpdater(ledger, store(), contract, self._accusations, is_replay=is_replay)
        )
        self._store, self._bad_sum = cache(store), ""
        self._expire_sums = lru_cache(1)(partial(expire_sums, ledger))  # once a day
        self._fraud_cards = FraudCards(ledger, plan.block_cards) if plan.block_cards else None
        self._retraining: tuple[Job, Future[Event]] | None = None
        self._auto_rollback: AutoRollback | None = None
        self._unreadable: str | None = None
        self._support_updater: SupportSetUpdater | None = None
        self.champion: Bundle | None = None
        self.support: Support | None = None
        self.policy = replace(plan.policy, extra_reviews=plan.extra_reviews)
        self.fraud_cards: pd.DataFrame = NO_CARDS
        """The cards to decline. It is the same object until it changes."""
        self.counters: tuple[Counter, ...] = ()
        """Those of the rules, for the driver to set. Their outcomes are kept beside the champion's."""

    @property
    def is_retraining(self) -> bool:
        return self._retraining is not None

    def tick(self, now: int) -> None:
        self._ledger.tidy(keep_from := self._ledger.retention_start(now, self._plan.retention))
        if keep_from:
            self._expire_sums(keep_from // DAY)
        if self._fraud_cards:
            accused = self._accusations.follow(self._ledger.snapshot(now))
            self.fraud_cards = self._fraud_cards.listed(accused, now)
        if not (champion := self._follow_registry()):
            return
        champion = self._unless_surging(champion, now)
        if not self._retraining:
            self._start_retraining_if_due(now, champion)
        if self._retraining and self._retraining[1].done():
            (job, result), self._retraining = self._retraining, None
            event = self._registry.settle(result.result(), job.champion, self._plan.automatic_promotion)
            _log.info("%s", event)
        champion = self._follow_registry() or champion
        if profiles_of(contract := champion.contract.counting(self.counters)).outcomes:
            self._outcomes(contract).refresh(now, self._registry.read().withdrawn)
        for shared in profiles_of(contract).shared:
            try:
                copy_sums(self._ledger, self._store(), shared)
            except InputError as error:  # its statistics become unknown, and all else goes on
                if str(error) != self._bad_sum:
                    _log.error("%s", error)
                self._bad_sum = str(error)
        if not self._support_updater or self._support_updater.version != champion.version:
            self._support_updater = SupportSetUpdater(
                self._ledger, champion, self._plan.extra_reviews, self._accusations
            )
        try:
            self.support = self._support_updater.support(now)
        except Exception:  # the ledger and the retraining matter more
            _log.exception("No support set can be made for model %s, so it runs without.", champion.version)
            self._support_updater, self.support = SupportSetUpdater(self._ledger, champion, share=0), None

    @cached_property
    def _accusations(self) -> Accusations:
        return Accusations(
            self._ledger,
            FOLLOWED + (self._plan.block_cards or 0),
            MOST_REPORTS,
            saved=not self._is_replay,
        )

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

    def _unless_surging(self, champion: Bundle, now: int) -> Bundle:
        """The champion, or the model before it if the champion is new and has just been rolled back."""
        if not self._auto_rollback:
            self._registry.keep_policy(self._plan.policy)
        if not self._auto_rollback or self._auto_rollback.version != champion.version:
            self._auto_rollback = AutoRollback(champion.version, self._ledger, self._registry)
        if surge := self._auto_rollback.surge(now):
            why = f"Model {champion.version} was rolled back: {surge}."
            _log.error("%s No retrained model takes over until `dubio models lift`.", why)
            self._registry.withdraw(champion.version, why, self._ledger.snapshot(now))
        return self._follow_registry() or champion

    def _start_retraining_if_due(self, now: int, champion: Bundle) -> None:
        plan, ledger = self._plan, self._ledger
        measure_drift = partial(drift_of, champion, ledger)
        if reason := plan.triggers.reason(now, champion.origin, self._registry.read(), ledger, measure_drift):
            _log.info("Retraining %s.", reason)
            job = Job(champion=champion.version, snapshot=ledger.snapshot(now), seed=plan.seed, reason=reason)
            self._retraining = job, self._retrain(job)
