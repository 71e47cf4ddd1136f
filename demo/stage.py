"""The demo's set-up: train on the first half of a history, and keep the rest to be streamed."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from ..clock import DAY, LATEST
from ..feedback.ledger.ledger import Ledger
from ..feedback.loop import Plan
from ..feedback.retraining.triggers import Triggers
from ..infra.settings import Settings
from ..models.bundle import Bundle
from ..models.data.profiles import CARD, over
from ..models.fewshot.support import EXTRA_REVIEWS
from ..models.policy.policy import DEFAULT_POLICY, USUAL_AUDIT
from ..models.progress import Progress, silently
from ..models.storage import save_bundle
from ..offline.history import History
from ..offline.period import Period
from ..offline.reading import read_history
from ..offline.replay.outcomes import PaymentOutcomes
from ..offline.replay.simulated_world import FixedDelay, Investigators
from ..offline.training import contract_of, train
from ..stream.codecs.scored import scored_table
from ..stream.decider import REVIEW_WINDOW, Decider
from ..stream.offline_scorer import OfflineScorer
from ..stream.profiles.profile import State
from ..stream.state.stores import MemoryStore
from .card_tests import card_tests
from .partners import THEIR_FRAUD
from .simulator import simulate
from .sizes import Size
from .totals import Totals

LEARNED_SHARE = 0.5
MOST_STREAMED = 30_000
DAYS, ENCORE_DAYS, REST_DAYS = 40, 4, 6
ATTACK_TESTS, ATTACK_HOURS = 240, (10, 18)
"""On the day after the encore."""
WARNING_DAYS = 3
"""The partners' fraud arrives so long before the round, for the gate needs a few cases to see the gain."""
NEW_FRAUD = "account-takeover"
"""Absent from the simulated past, so that only the labels can teach it."""
DEVICE, ADDRESS = ("device_id",), ("ip",)
PROFILES = (
    *over(DEVICE, "uniques", "1h 1d", *CARD),
    *over(DEVICE, "count", "7d"),
    *over(ADDRESS, "uniques", "1d", *CARD),
    *over(ADDRESS, "frauds", "30d"),
)
"""Of a history that has these columns. The list is fixed, for a search would slow the demo."""


@dataclass(frozen=True)
class Stage:
    """A trained model, its warm state, and the transactions still to come."""

    size: Size
    seed: int
    bundle: Bundle
    state: State
    future: History
    encore: History
    """What comes after the federated round, if there is one."""
    attack: History
    """The day of the card tests, which follows that."""
    rest: History
    """What keeps the console's queue moving afterwards."""

    @property
    def plan(self) -> Plan:
        every = int(np.ptp(self.future.transactions.times)) * 11 // 20
        return Plan(
            policy=replace(DEFAULT_POLICY, audit=USUAL_AUDIT),
            triggers=Triggers(every=every),
            extra_reviews=EXTRA_REVIEWS,
            block_cards=None,  # a history goes on using a card that a bank would have replaced
        )

    def totals(self) -> Totals:
        return Totals.of(self.future, self.encore)


def simulated_history(size: Size, seed: int = 0) -> tuple[History, int]:
    """The demo's history, and how many of its last rows follow the federated round (the encore)."""
    payments = simulate(cards=size.cards, days=DAYS + ENCORE_DAYS + REST_DAYS, seed=seed, rare_fraud=True)
    day = (payments.timestamp - payments.timestamp[0].normalize()).dt.days
    first_day = payments.fraud_type.map(
        {NEW_FRAUD: DAYS * LEARNED_SHARE, THEIR_FRAUD: DAYS - WARNING_DAYS}
    ).fillna(0)
    start, end = (pd.Timedelta(days=DAYS + ENCORE_DAYS, hours=hour) for hour in ATTACK_HOURS)
    tests = card_tests(payments, payments.timestamp[0].normalize() + start, end - start, ATTACK_TESTS)
    payments = pd.concat([payments[day >= first_day], tests]).sort_values("timestamp", ignore_index=True)
    return read_history([payments]), int((day >= DAYS).sum()) + len(tests)


def set_stage(
    history: History,
    encore: int,
    size: Size,
    folder: Path,
    progress: Progress,
    currency: str | None = None,
    seed: int = 0,
) -> Stage:
    """Train the first model, warm its state and backfill the ledger. The last `encore` rows are held back."""
    now = int((len(history) - encore) * LEARNED_SHARE)
    end = min(now + MOST_STREAMED, len(history) - encore)
    # Far quicker than real chargebacks, or none would come before the demo ends.
    delay = min(DAY, int(np.ptp(history.transactions.times[now:end])) // 15)
    contract = contract_of(history, currency, delay)
    possible = (one for one in PROFILES if history.roles.card and set(one.entity) <= set(contract.roles.keys))
    contract = contract.declaring([*contract.statistics, *possible])
    history = history.converted(contract)
    past, future = Period(history[:now], 0), history[now:end]
    trained, _ = train(past, contract, size.recipe, seed=seed, progress=progress)
    bundle = save_bundle(trained, folder / "model")

    # No fraud of the encore is reported, so that not even the outcomes can give one away.
    reported = history[: end + encore]
    reported = replace(reported, labels=np.append(reported.labels[:end], np.zeros(encore)))
    state = Period(reported, now).starting_state(contract)
    _backfill(
        past,
        OfflineScorer(Decider(bundle, DEFAULT_POLICY), MemoryStore(state)),
        Ledger(Settings(home=folder).ledger),
    )
    later = history[end : end + encore]
    day = (later.transactions.times - future.transactions.times[-1]) // DAY
    encore_rows, attack, rest = later[day < ENCORE_DAYS], later[day == ENCORE_DAYS], later[day > ENCORE_DAYS]
    return Stage(size, seed, bundle, state, future, encore_rows, attack, rest)


def _backfill(past: Period, scorer: OfflineScorer, ledger: Ledger) -> None:
    """Straight into state and ledger, since the built-in broker would drop so many rows at once."""
    contract, end = scorer.decider.bundle.contract, int(past.rows.transactions.times[-1])
    for batch, sent_at, _ in past.batches(contract, "", silently):
        scored = scorer.decide(batch, sent_at, live := np.zeros(len(batch), dtype=bool))
        decisions = scored.decisions.table(batch.times[live], REVIEW_WINDOW)
        ledger.scored.append(scored_table(batch, live, scored, contract.derived, decisions), {}, end)
    outcomes = PaymentOutcomes(
        past.rows, FixedDelay(contract.label_delay), Investigators(), REVIEW_WINDOW, seed=0
    )
    ledger.labels.append(outcomes.new_labels(len(past.rows), LATEST), {}, end)
