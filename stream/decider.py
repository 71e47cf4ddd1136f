"""The decision pipeline, shared by the Kafka scorer, `serve`, `predict` and `evaluate`."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field

import numpy as np

from ..arrays import Bools, Floats, Ints, without
from ..clock import HOUR
from ..compiled import compile_all
from ..models.attribution import Attributor
from ..models.bundle import Bundle
from ..models.cascade.cascade import Cascade
from ..models.data.features import Features
from ..models.data.normalisation import fold
from ..models.data.profiles import Source
from ..models.ensemble.uncertainty import Prediction
from ..models.fewshot.support import Support
from ..models.hardware import CPU, Hardware
from ..models.policy.policy import Policy
from ..models.policy.routing import Debts, Router
from . import stages
from .batches import Decisions, Transactions
from .fallback import fall_back
from .feed.findings import Findings
from .feed.imputation import derived_without
from .feed.monitor import FeedState, Monitor
from .feed.reporting import log_incidents
from .profiles.derivation import PROFILES, derive
from .profiles.engine import Updates
from .profiles.profile import State
from .rules.fields import Lookup
from .rules.ruleset import NO_RULES, RuleSet, Ruling

REVIEW_WINDOW = 4 * HOUR
WARNING_INTERVAL = 600
"""Seconds."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recent:
    """The state carried between batches in memory only: the feed monitor's, and the review quotas'."""

    feed: FeedState | None = None
    debts: Debts = field(default_factory=dict)


NOTHING_YET = Recent()


@dataclass(frozen=True)
class Scored:
    """What deciding a batch gives: its decisions, and the state to carry on to the next batch."""

    derived: Floats  # for every row of the batch, as the model read them
    decisions: Decisions  # for its live rows
    updates: Updates  # what it adds to the profiles, for the caller to keep
    recent: Recent  # for the caller to give with the next batch
    counters: Mapping[str, Floats]  # for every row, those that only rules read
    listed: Mapping[Lookup, Floats]  # for its live rows, what the rules found on lists


class Decider:
    """A model, a policy and rules, ready to decide batches. It touches no server, and keeps no state."""

    def __init__(
        self,
        bundle: Bundle,
        policy: Policy,
        hardware: Hardware = CPU,
        *,
        exact: bool = False,
        rules: RuleSet = NO_RULES,
    ) -> None:
        bundle.require_sound()
        compile_all()
        self.bundle, self._hardware, self._exact = bundle, hardware, exact
        self._monitor = Monitor(bundle)
        self._govern(policy, rules)
        self._cascade = Cascade(bundle.model, bundle.distilled, hardware, exact=exact)
        self._attributor = Attributor(bundle)
        self._support: Support | None = None
        self._warned_at = -math.inf
        # A model that declares no profiles was not trained to do without them, and decides as it always did.
        reads_outcomes = any(one.source is Source.OUTCOMES for one in bundle.contract.profiled)
        self._may_degrade = reads_outcomes and bool(bundle.contract.statistics)

    @property
    def policy(self) -> Policy:
        return self._router.policy

    def replaced(
        self, bundle: Bundle, policy: Policy, support: Support | None = None, rules: RuleSet = NO_RULES
    ) -> "Decider":
        """A decider with this model, policy, support set and rules.

        The present one is not changed, for it may be in use.
        """
        is_same = bundle.version == self.bundle.version
        successor = copy(self) if is_same else Decider(bundle, policy, self._hardware, exact=self._exact)
        successor._govern(policy, rules)
        successor._support = support if support and support.model_version == bundle.version else None
        successor._rehearse()
        return successor

    def decide(
        self,
        batch: Transactions,
        sent_at: Ints,
        live: Bools,
        state: State | None,
        recent: Recent = NOTHING_YET,
        *,
        answered: Sequence[int] = (),
    ) -> Scored:
        """Decide the `live` rows of a batch, but for those `answered` already. All rows feed the profiles.

        Without a `state`, the profiles are unknown. No argument is changed.
        """
        profiled, undecided = self.profile(batch, sent_at, live, state, recent.feed), without(live, answered)
        findings = profiled.findings
        rows = slice(None) if undecided.all() else undecided  # a slice copies nothing
        log_incidents(recent.feed, findings, profiled.feed)
        features, unknown, updates, counters = profiled.derived
        if state is not None:
            self._watch_labels(unknown[rows])
        derived = derived_without(findings.withheld, features, self.bundle)
        unprofiled = unknown[rows] & (self._may_degrade or state is None)
        sent = batch if isinstance(rows, slice) else batch[rows]  # it has caches
        counted = {name: values[rows] for name, values in counters.items()}
        decisions, ruling, debts = self._judge(
            sent, sent_at[rows], derived[rows], counted, findings[rows], unprofiled, recent.debts
        )
        return Scored(derived, decisions, updates, Recent(profiled.feed, debts), counters, ruling.listed)

    def fall_back(
        self, batch: Transactions, sent_at: Ints, state: State | None, recent: Recent, limit: float
    ) -> Scored:
        """Decide a batch without the model. A rule finds the model's answers unknown."""
        features, _, updates, counters = derive(batch, sent_at, state, self.contract)
        unknown = Prediction(*np.full((3, len(batch)), np.nan))
        ruling = stages.apply_rules(batch, sent_at, self._for_rules(features, counters), unknown, self.rules)
        lacking = [PROFILES] if state is None and self.contract.kept else []
        decisions = fall_back(batch, ruling, self.rules, self.bundle, limit, lacking)
        return Scored(features, decisions, updates, recent, counters, ruling.listed)

    def profile(
        self,
        batch: Transactions,
        sent_at: Ints,
        live: Bools,
        state: State | None,
        feed_state: FeedState | None,
    ) -> stages.Profiled:
        """The first stage alone, which is all that it takes to rebuild the profiles."""
        return stages.profile(batch, sent_at, live, state, feed_state, self._monitor, self.contract)

    def judge(self, batch: Transactions, sent_at: Ints, derived: Floats) -> Decisions:
        """Decide rows whose derived features are known, as if no traffic had come before them."""
        unknown = dict.fromkeys((one.name for one in self.contract.counters), np.full(len(batch), np.nan))
        findings, _ = self._monitor.watch(batch, derived, sent_at, np.ones(len(batch), bool), None)
        derived = derived_without(findings.withheld, derived, self.bundle)
        return self._judge(batch, sent_at, derived, unknown, findings, np.zeros(len(batch), bool), {})[0]

    def _rehearse(self) -> None:
        """Decide one made-up payment, so that no real one waits for what is fitted or built on first use."""
        schema, nothing = self.contract.schema, np.full(1, None)
        features = Features(
            schema,
            np.full((1, len(schema.numeric)), np.nan, np.float32),
            np.full((1, len(schema.categorical)), None),
        )
        payment = Transactions(
            ids=np.array([""], object),
            times=np.array([self.bundle.origin.last_time]),
            amounts=np.ones(1),
            currencies=nothing,
            cards=nothing,
            merchants=nothing,
            features=features,
        )
        self.judge(payment, payment.times, derive(payment, payment.times, None, self.contract).features)

    def _govern(self, policy: Policy, rules: RuleSet) -> None:
        self._router = Router(policy, self.bundle.usual)
        self.rules = rules if policy.step_up else rules.without_challenges()
        named = {one.name for one in self.rules.fields}
        self.decoding = self.bundle.contract.keeping(named)
        """The contract by which to decode messages."""
        self.contract = self.bundle.contract.counting(self.rules.counters)
        """The model's, with the counters of the rules among the statistics to keep."""
        read = named | {fold(one.name) for one in self.rules.counters}
        self._read_by_rules = {
            name: at for at, name in enumerate(self.contract.derived) if fold(name) in read
        }

    def _judge(
        self,
        sent: Transactions,
        sent_at: Ints,
        derived: Floats,
        counters: Mapping[str, Floats],
        findings: Findings,
        unprofiled: Bools,
        debts: Debts,
    ) -> tuple[Decisions, Ruling, Debts]:
        """The stages that follow the profiles."""
        rows = stages.validate(sent, derived, findings, self.bundle)
        resemblances = stages.match_known_frauds(rows, self.bundle, self._support)
        audit_draws = self.policy.audit.draws(sent.ids, self.bundle.version)
        answers = stages.predict(rows, resemblances, audit_draws, self._cascade, self.policy)
        ruling = stages.apply_rules(
            sent, sent_at, self._for_rules(derived, counters), answers.prediction, self.rules
        )
        routing = stages.route(rows, answers, ruling, resemblances, audit_draws, self._router, debts)
        reasons, policy_reasons = stages.give_reasons(rows, ruling, routing, unprofiled)
        reason_codes = stages.give_reason_codes(rows, ruling, routing, self.rules, self._attributor)

        decisions = Decisions(
            transactions=sent,
            prediction=answers.prediction,
            reviewed=routing.reviewed,
            review_chances=routing.review_chances,
            actions=routing.actions,
            reasons=reasons,
            reason_codes=reason_codes,
            rules=ruling.names,
            rule_hits=ruling.hits,
            policy_actions=routing.policy_actions,
            policy_reasons=policy_reasons,
            degraded=stages.name_degraded(findings, unprofiled),
            resemblances={row: like for row, like in resemblances.items() if routing.resembling[row]},
            passes=answers.passes,
            sample=answers.sample,
            model_version=self.bundle.version,
            policy_versions=routing.policy_versions,
        )
        return decisions, ruling, routing.debts

    def _for_rules(self, derived: Floats, counters: Mapping[str, Floats]) -> dict[str, Floats]:
        return {**counters, **{name: derived[:, at] for name, at in self._read_by_rules.items()}}

    def _watch_labels(self, unknown: Bools) -> None:
        """Warn now and then while outcomes are unknown."""
        if np.count_nonzero(unknown) and time.monotonic() > self._warned_at + WARNING_INTERVAL:
            self._warned_at = time.monotonic()
            _log.warning(
                "No labels are known from the week before these transactions, so the outcomes of merchants "
                "and other entities are unknown, and less fraud is caught. Give labelled earlier history, "
                "before --from or with `dubio backfill`. Live, `dubio feedback` must also keep up."
            )
