"""The demo: learn from the past of a history, then stream its future through the real scorer and feedback."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ..feedback.ledger import Ledger
from ..feedback.loop import Plan
from ..feedback.triggers import Triggers
from ..infra.settings import Settings
from ..models.bundle import Bundle
from ..models.policy import USUAL_AUDIT, Policy
from ..models.progress import Progress, silently
from ..models.recipes import DEFAULT
from ..models.storage import save_bundle
from ..offline.history import History
from ..offline.period import Period
from ..offline.reading import read_history
from ..offline.replay.fates import Fates
from ..offline.replay.world import FixedDelay, Investigators
from ..offline.training import contract_of, train
from ..stream.clock import DAY, LATEST
from ..stream.decider import REVIEW_WINDOW, Decider
from ..stream.derivation import State
from ..stream.scored import scored_table
from .simulator import simulate
from .tally import Tally

QUICK = replace(DEFAULT, members=2, passes=8, epochs=3)
LEARNED_SHARE = 0.5
MOST_STREAMED = 30_000
NEW_FRAUD = "account-takeover"
"""Absent from the simulated past, so that only the labels can teach it."""


@dataclass(frozen=True)
class Stage:
    """A trained model, its warm state, and the transactions still to come."""

    bundle: Bundle
    state: State
    future: History

    @property
    def plan(self) -> Plan:
        every = int(np.ptp(self.future.transactions.times)) // 2 + 1
        return Plan(policy=Policy(audit=USUAL_AUDIT), triggers=Triggers(every=every))

    def tally(self) -> Tally:
        return Tally(dict(zip(self.future.transactions.ids, (self.future.labels == 1).tolist(), strict=True)))


def simulated_history(folder: Path) -> History:
    payments = simulate(cards=1000, days=40)
    too_early = (payments.fraud_type == NEW_FRAUD) & (payments.index < len(payments) * LEARNED_SHARE)
    payments[~too_early].to_parquet(file := folder / "history.parquet")
    return read_history([file])


def set_stage(history: History, folder: Path, progress: Progress) -> Stage:
    now = int(len(history) * LEARNED_SHARE)
    past, whole = Period(history[:now], 0), Period(history[: now + MOST_STREAMED], now)
    # Far quicker than real chargebacks, or none would come before the demo ends.
    delay = min(DAY, int(np.ptp(whole.rows.transactions.times)) // 15)
    contract = contract_of(history, label_delay=delay)
    bundle, _ = train(past, contract, QUICK, progress=progress)
    bundle, state = save_bundle(bundle, folder / "model"), whole.starting_state(contract)
    _backfill(past, Decider(bundle, Policy()), state, Ledger(Settings(home=folder).ledger))
    return Stage(bundle, state, whole.rows)


def _backfill(past: Period, decider: Decider, state: State, ledger: Ledger) -> None:
    """Straight into state and ledger, since the built-in broker would drop so many rows at once."""
    contract, end = decider.bundle.contract, int(past.rows.transactions.times[-1])
    for batch, sent_at, _ in past.batches(contract, "", silently):
        scored = decider.decide(batch, sent_at, live := np.zeros(len(batch), dtype=bool), state)
        state.cards.update(scored.cards)
        decisions = scored.decisions.table(batch.times[live], REVIEW_WINDOW)
        ledger.scored.append(scored_table(batch, live, scored, contract.derived, decisions), {}, end)
    fates = Fates(past.rows, FixedDelay(contract.label_delay), Investigators(), REVIEW_WINDOW, seed=0)
    ledger.labels.append(fates.new_labels(len(past.rows), LATEST), {}, end)
