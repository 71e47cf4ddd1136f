"""Replaying one scenario through the scorer's `Decider` and the feedback service's `Loop`."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa

from ... import clock
from ...arrays import Ints
from ...clock import DAY, HOUR, MINUTE
from ...feedback.labels.estimates import Status
from ...feedback.ledger.ledger import Ledger
from ...feedback.loop import Loop, Plan
from ...feedback.retraining.job import Job, retrain
from ...feedback.retraining.registry import Event, Registry
from ...models.bundle import Bundle
from ...models.hardware import CPU, Hardware
from ...models.progress import Progress, silently
from ...stream.codecs.scored import scored_table
from ...stream.decider import REVIEW_WINDOW, Decider
from ...stream.offline_scorer import OfflineScorer
from ...stream.profiles.profile import State
from ...stream.rules.definitions import FRAUD_CARDS
from ...stream.rules.ruleset import NO_RULES, RuleSet
from ...stream.state.stores import MemoryStore
from ..period import BATCH, Period
from .blocking import Blocking
from .outcomes import PaymentOutcomes
from .simulated_world import Investigators, LabelDelay

STEPS = (DAY, 6 * HOUR, HOUR, 10 * MINUTE, MINUTE)
FEWEST_STEPS = 24
ROWS_IN_A_FILE = 2**17


@dataclass(frozen=True, kw_only=True)
class Scenario:
    """The conditions of one replay: its policy and retraining plan, label delays and investigators."""

    name: str
    plan: Plan
    label_delay: LabelDelay
    investigators: Investigators = field(default_factory=Investigators)
    review_window: int = REVIEW_WINDOW
    exact: bool = False
    rules: RuleSet = NO_RULES


@dataclass(frozen=True)
class Replay:
    """The record of a finished replay: its decisions, their outcomes and the retrainings."""

    scenario: Scenario
    period: Period
    decisions: pa.Table  # the first decision on each of the period's rows, in time order
    outcomes: PaymentOutcomes
    retrainings: list[Event]
    bundles: dict[str, Bundle]  # those that served, by version
    status: Status  # what the feedback service believed at the end
    policy_actions: Ints  # those that would have been taken without rules
    rules: RuleSet  # the scenario's, and the list of fraud cards


def replay(
    period: Period,
    bundle: Bundle,
    scenario: Scenario,
    hardware: Hardware = CPU,
    progress: Progress = silently,
) -> Replay:
    """Run one scenario. Rows before the period are backfill. A retraining takes no event time."""
    with TemporaryDirectory(prefix="dubio-replay-") as home:
        return _Run(period, bundle, scenario, hardware, Path(home)).play(progress)


class _Run:
    def __init__(
        self, period: Period, bundle: Bundle, scenario: Scenario, hardware: Hardware, home: Path
    ) -> None:
        self._period, self._scenario, self._hardware = period, scenario, hardware
        history, plan = period.history, scenario.plan
        self._outcomes = PaymentOutcomes(
            history,
            scenario.label_delay,
            scenario.investigators,
            scenario.review_window,
            plan.seed,
            plan.policy.step_up,
        )
        store = MemoryStore(self._backfilled_outcomes(bundle))
        self._ledger, self._registry = Ledger(None), Registry(home / "models")
        self._registry.adopt(bundle, "The replay started with it.")
        self._loop = Loop(plan, self._ledger, self._registry, lambda: store, self._retrain, is_replay=True)
        self._loop.counters = scenario.rules.counters
        decider = Decider(bundle, plan.policy, hardware, exact=scenario.exact, rules=scenario.rules)
        self._scorer = OfflineScorer(decider, store)
        self._blocking: Blocking | None = None
        if plan.block_cards and history.transactions.cards.astype(bool).any():
            self._blocking = Blocking(history.transactions, self._outcomes, plan.block_cards)
        self._bundles = {bundle.version: bundle}
        self._decisions: list[pa.Table] = []
        self._policy_actions: list[Ints] = []

    def play(self, progress: Progress) -> Replay:
        times, done = self._period.history.transactions.times, 0
        for now in self._ticks():
            end = int(times.searchsorted(now))
            self._score(done, end, now)
            self._ledger.labels.append(self._outcomes.new_labels(end, now), {}, now)
            progress(self._scenario.name, done := end, len(times))
            if done == len(times):
                break
            self._loop.tick(now)
            if self._blocking:
                self._blocking.restart(self._loop.fraud_cards, now)
            self._announce()

        status = Status.of(
            self._ledger, self._ledger.snapshot(int(times[-1])), int(times[-1] - times[self._period.start])
        )
        retrainings = [event for event in self._registry.read().events if event.snapshot]
        decisions = pa.concat_tables(self._decisions)
        return Replay(
            self._scenario,
            self._period,
            decisions,
            self._outcomes,
            retrainings,
            self._bundles,
            status,
            np.concatenate(self._policy_actions),
            self._scorer.decider.rules,
        )

    def _announce(self) -> None:
        loop, decider, rules = self._loop, self._scorer.decider, self._scenario.rules
        if self._blocking:
            rules = rules.overridden_by(RuleSet(lists={FRAUD_CARDS: self._blocking.members}))
        champion = loop.champion or decider.bundle
        self._scorer.decider = decider.replaced(champion, loop.policy, loop.support, rules)
        self._bundles[champion.version] = champion

    def _batches(self, start: int, end: int) -> Iterator[slice]:
        """Each with the list of fraud cards brought up to its start."""
        while start < end:
            stop = min(start + BATCH, end)
            if self._blocking and start >= self._period.start:
                listed, stop = self._blocking.members, self._blocking.advance(start, stop)
                if self._blocking.members is not listed:
                    self._announce()
            yield slice(start, stop)
            start = stop

    def _ticks(self) -> Iterator[int]:
        """When the feedback service acts: at the start, then in steps that meet each day's closing."""
        times, triggers = self._period.rows.transactions.times, self._scenario.plan.triggers
        longest = min((times[-1] - times[0]) / FEWEST_STEPS, triggers.every or DAY)
        step = next((step for step in STEPS if step <= longest), STEPS[-1])
        closing = self._scorer.decider.bundle.contract.label_delay
        yield int(times[0])
        # Only the steps that end just before some rows, so that a gap in the history costs nothing.
        starts = np.unique((times - closing) // step * step + closing)
        yield from starts[1:].tolist()
        yield int(times[-1]) + 1

    def _score(self, start: int, end: int, now: int) -> None:
        transactions, derived = (
            self._period.history.transactions,
            self._scorer.decider.bundle.contract.derived,
        )
        tables = []
        for rows in self._batches(start, end):
            batch, first = transactions[rows], rows.start
            live = np.full(len(batch), first >= self._period.start)
            scored = self._scorer.decide(batch, np.full(len(batch), clock.now()), live)
            self._outcomes.follow(first, scored.decisions)
            self._decisions.append(
                decisions := scored.decisions.table(batch.times[live], self._scenario.review_window)
            )
            self._policy_actions.append(scored.decisions.policy_actions)
            tables.append(scored_table(batch, live, scored, derived, decisions))
            if sum(map(len, tables)) >= ROWS_IN_A_FILE or rows.stop == end:
                self._ledger.scored.append(pa.concat_tables(tables), {}, now)
                tables.clear()

    def _backfilled_outcomes(self, bundle: Bundle) -> State:
        """As `dubio backfill` leaves them, from the earlier rows and their labels in this scenario."""
        start = self._period.start
        earlier, told = self._period.history[:start], self._outcomes.label_times[:start]
        known = replace(earlier, labels=np.where(np.isnan(told), np.nan, earlier.labels), label_times=told)
        return Period(known, 0).starting_state(bundle.contract.counting(self._scenario.rules.counters))

    def _retrain(self, job: Job) -> Future[Event]:
        result = Future[Event]()
        result.set_result(retrain(job, self._ledger, self._registry, self._hardware))
        return result
