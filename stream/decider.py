"""The one way from transactions to decisions: the Kafka scorer, `predict` and `evaluate` all take it."""

import logging
from copy import copy
from dataclasses import dataclass

import numpy as np

from ..models.arrays import Bools, Floats, Ints
from ..models.budget import within_budget
from ..models.bundle import Bundle
from ..models.features import Features
from ..models.fewshot.support import Resemblance, Support
from ..models.hardware import CPU, Hardware
from ..models.model import Predictor
from ..models.policy import Policy
from .clock import HOUR
from .decisions import Decisions
from .derivation import State, derive, feed, foreign, future_dated, model_inputs
from .merchants import MERCHANT_FEATURES
from .transactions import Transactions

REVIEW_WINDOW = 4 * HOUR
FORCED_REASONS = ("incomplete", "unfamiliar", "future-dated")
"""The reviews that no policy has a say in."""
RESEMBLES_FRAUD = "resembles-fraud"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    derived: Floats  # for every row of the batch
    decisions: Decisions  # for its live rows
    cards: dict[str, bytes]  # the new state of its cards, for the caller to keep


class Decider:
    def __init__(self, bundle: Bundle, policy: Policy, hardware: Hardware = CPU) -> None:
        bundle.require_sound()
        self.bundle, self.policy = bundle, within_budget(policy, bundle.usual)
        self._hardware, self._predictor = hardware, Predictor(bundle.model, hardware)
        self._support: Support | None = None
        self._lacks_labels = False

    def replaced(self, bundle: Bundle, policy: Policy, support: Support | None = None) -> "Decider":
        """A decider with these. This one is not changed, for it may be at work."""
        is_same = bundle.version == self.bundle.version
        successor = copy(self) if is_same else Decider(bundle, policy, self._hardware)
        successor.policy = within_budget(policy, bundle.usual)
        successor._support = support if support and support.model_version == bundle.version else None
        return successor

    def decide(self, batch: Transactions, sent_at: Ints, live: Bools, state: State) -> Scored:
        """Decide the `live` rows of a batch; the others only feed the features. `state` is not changed."""
        derived, cards = derive(batch, sent_at, state, self.bundle.contract)
        return Scored(derived, self._judge(batch[live], sent_at[live], derived[live]), cards)

    def _judge(self, batch: Transactions, sent_at: Ints, derived: Floats) -> Decisions:
        bundle, contract, policy = self.bundle, self.bundle.contract, self.policy
        self._watch_labels(batch, derived)
        prediction = self._predictor.predict(inputs := model_inputs(batch, derived, contract))
        received, declined = feed(batch, contract), policy.declines(prediction, batch.amounts)
        # The first that holds is the reason given. None of them changes the action.
        doubts = {
            "incomplete": bundle.completeness.incomplete(received),
            "unfamiliar": bundle.novelty.unfamiliar(received) | foreign(batch, contract),
            "future-dated": future_dated(batch, sent_at),
            "uncertain": policy.reviews(prediction, batch.amounts),
        }
        resemblances = self._resemblances(inputs, ~np.any([declined, *doubts.values()], axis=0))
        doubts[RESEMBLES_FRAUD] = np.isin(np.arange(len(batch)), list(resemblances))
        chances = np.where(np.any(list(doubts.values()), axis=0), 1, policy.audit.chances(declined))
        doubts["audit"] = policy.audit.picks(batch.ids, declined, bundle.version)
        first = np.select(list(doubts.values()), list(range(len(doubts))), len(doubts))
        return Decisions(
            transactions=batch,
            prediction=prediction,
            reviewed=first < len(doubts),
            review_chances=chances,
            declined=declined,
            reasons=np.array([*doubts, "certain"], dtype=object)[first],
            resemblances=resemblances,
            passes=self._predictor.passes,
            model_version=bundle.version,
            policy_version=policy.version,
        )

    def _resemblances(self, inputs: Features, approved: Bools) -> dict[int, Resemblance]:
        if not self._support or not self.bundle.learner:
            return {}
        rows = np.flatnonzero(approved)
        found = self._support.resemblances(self.bundle.learner, inputs[rows])
        return {int(rows[place]): resemblance for place, resemblance in found.items()}

    def _watch_labels(self, batch: Transactions, derived: Floats) -> None:
        """Warn each time that the latest closed day stops having labels."""
        names, at_merchants = self.bundle.contract.derived, np.not_equal(batch.merchants, np.array(None))
        if MERCHANT_FEATURES[0] not in names or not at_merchants.any():
            return
        lacking = bool(np.isnan(derived[at_merchants, names.index(MERCHANT_FEATURES[0])]).any())
        if lacking and not self._lacks_labels:
            _log.warning(
                "No labels are known for the days that closed one label delay before these transactions, "
                "so merchant features are missing and less fraud is caught. Give labelled earlier history: "
                "before --from in a file, or to a live scorer with `dubio backfill` and `dubio feedback`."
            )
        self._lacks_labels = lacking
