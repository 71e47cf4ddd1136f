"""The one way from transactions to decisions: the Kafka scorer, `predict` and `evaluate` all take it."""

import logging
from copy import copy
from dataclasses import dataclass
from zlib import crc32

import numpy as np

from ..models.arrays import Bools, Floats, Ints, Texts
from ..models.budget import within_budget
from ..models.bundle import Bundle
from ..models.cascade import Cascade
from ..models.features import Features
from ..models.fewshot.support import Resemblance, Support
from ..models.hardware import CPU, Hardware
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
    def __init__(
        self, bundle: Bundle, policy: Policy, hardware: Hardware = CPU, *, exact: bool = False
    ) -> None:
        bundle.require_sound()
        self.bundle, self.policy = bundle, within_budget(policy, bundle.usual)
        self._hardware, self._exact = hardware, exact
        self._cascade = Cascade(bundle.model, bundle.graduate, hardware, exact=exact)
        self._support: Support | None = None
        self._lacks_labels = False

    def replaced(self, bundle: Bundle, policy: Policy, support: Support | None = None) -> "Decider":
        """A decider with these. This one is not changed, for it may be at work."""
        is_same = bundle.version == self.bundle.version
        successor = copy(self) if is_same else Decider(bundle, policy, self._hardware, exact=self._exact)
        successor.policy = within_budget(policy, bundle.usual)
        successor._support = support if support and support.model_version == bundle.version else None
        return successor

    def decide(self, batch: Transactions, sent_at: Ints, live: Bools, state: State) -> Scored:
        """Decide the `live` rows of a batch; the others only feed the features. `state` is not changed."""
        derived, cards = derive(batch, sent_at, state, self.bundle.contract)
        rows = slice(None) if live.all() else live  # a slice copies nothing
        return Scored(derived, self._judge(batch[rows], sent_at[rows], derived[rows]), cards)

    def _judge(self, batch: Transactions, sent_at: Ints, derived: Floats) -> Decisions:
        bundle, contract, policy = self.bundle, self.bundle.contract, self.policy
        self._watch_labels(batch, derived)
        inputs, received = model_inputs(batch, derived, contract), feed(batch, contract)
        # The first that holds is the reason given. None of them changes the action.
        doubts = {
            "incomplete": bundle.completeness.incomplete(received),
            "unfamiliar": bundle.novelty.unfamiliar(received) | foreign(batch, contract),
            "future-dated": future_dated(batch, sent_at),
        }
        forced = np.any(list(doubts.values()), axis=0)
        resemblances, draws = (
            self._resemblances(inputs, ~forced),
            policy.audit.draws(batch.ids, bundle.version),
        )
        resembling = np.isin(np.arange(len(batch)), list(resemblances))

        # What will be reviewed in any case must reach an investigator with the ensemble's own score.
        doubted = forced | resembling | (draws < policy.audit.approvals)
        answers = self._cascade.answer(inputs, batch.amounts, policy, doubted=doubted, lots=_lots(batch.ids))
        declined = policy.declines(answers.prediction, batch.amounts)
        doubts["uncertain"] = policy.reviews(answers.prediction, batch.amounts)
        doubts[RESEMBLES_FRAUD] = resembling = resembling & ~declined & ~doubts["uncertain"]
        chances = np.where(np.any(list(doubts.values()), axis=0), 1, policy.audit.chances(declined))
        doubts["audit"] = draws < chances
        first = np.select(list(doubts.values()), list(range(len(doubts))), len(doubts))
        return Decisions(
            transactions=batch,
            prediction=answers.prediction,
            reviewed=first < len(doubts),
            review_chances=chances,
            declined=declined,
            reasons=np.array([*doubts, "certain"], dtype=object)[first],
            resemblances={row: found for row, found in resemblances.items() if resembling[row]},
            passes=answers.passes,
            sample=answers.sample,
            model_version=bundle.version,
            policy_version=policy.version,
        )

    def _resemblances(self, inputs: Features, among: Bools) -> dict[int, Resemblance]:
        if not self._support or not self.bundle.learner:
            return {}
        rows = np.flatnonzero(among)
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
                "so merchant features are missing and less fraud is caught. Give labelled earlier history, "
                "before --from or with `dubio backfill`. Live, `dubio feedback` must also keep up."
            )
        self._lacks_labels = lacking


def _lots(ids: Texts) -> Floats:
    """Evenly from 0 to 1, and the same for a transaction wherever and whenever it is decided."""
    return np.fromiter(map(crc32, map(str.encode, ids.tolist())), np.float64, len(ids)) / 2**32
