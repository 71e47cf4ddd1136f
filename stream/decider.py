"""The one way from transactions to decisions: the Kafka scorer, `predict` and `evaluate` all take it."""

import logging
from copy import copy
from dataclasses import dataclass, field
from zlib import crc32

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts
from ..clock import HOUR
from ..models.bundle import Bundle
from ..models.cascade.cascade import Cascade
from ..models.data.features import Features
from ..models.fewshot.support import Resemblance, Support
from ..models.hardware import CPU, Hardware
from ..models.policy.policy import Policy
from ..models.policy.reasons import Reason
from ..models.policy.routing import Debts, Evidence, Router
from .batches import Decisions, Transactions
from .feed.findings import Findings
from .feed.imputation import derived_without, transactions_without
from .feed.monitor import FeedState, Monitor
from .feed.reporting import log_incidents
from .profiles.derivation import State, derive, feed, model_inputs
from .profiles.merchant_risk import MERCHANT_FEATURES

REVIEW_WINDOW = 4 * HOUR

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recent:
    """What a decider has learned of the traffic so far. It is held in memory only."""

    feed: FeedState | None = None
    debts: Debts = field(default_factory=dict)


NOTHING_YET = Recent()


@dataclass(frozen=True)
class Scored:
    derived: Floats  # for every row of the batch, as the model read them
    decisions: Decisions  # for its live rows
    cards: dict[str, bytes]  # the new state of its cards, for the caller to keep
    recent: Recent  # for the caller to give with the next batch


class Decider:
    def __init__(
        self, bundle: Bundle, policy: Policy, hardware: Hardware = CPU, *, exact: bool = False
    ) -> None:
        bundle.require_sound()
        self.bundle, self._hardware, self._exact = bundle, hardware, exact
        self._monitor, self._router = Monitor(bundle), Router(policy, bundle.usual)
        self._cascade = Cascade(bundle.model, bundle.distilled, hardware, exact=exact)
        self._support: Support | None = None
        self._lacks_labels = False

    @property
    def policy(self) -> Policy:
        return self._router.policy

    def replaced(self, bundle: Bundle, policy: Policy, support: Support | None = None) -> "Decider":
        """A decider with these. This one is not changed, for it may be at work."""
        is_same = bundle.version == self.bundle.version
        successor = copy(self) if is_same else Decider(bundle, policy, self._hardware, exact=self._exact)
        successor._router = Router(policy, bundle.usual)
        successor._support = support if support and support.model_version == bundle.version else None
        return successor

    def decide(
        self, batch: Transactions, sent_at: Ints, live: Bools, state: State, recent: Recent = NOTHING_YET
    ) -> Scored:
        """Decide the `live` rows of a batch; the others only feed the features. No argument is changed."""
        derived, cards, found, feed_state = self.profile(batch, sent_at, live, state, recent.feed)
        rows = slice(None) if live.all() else live  # a slice copies nothing
        log_incidents(recent.feed, found, feed_state)
        self._watch_labels(batch[rows], derived[rows])
        derived = derived_without(found.withheld, derived, self.bundle)
        decisions, debts = self._judge(batch[rows], derived[rows], found[rows], recent.debts)
        return Scored(derived, decisions, cards, Recent(feed_state, debts))

    def profile(
        self, batch: Transactions, sent_at: Ints, live: Bools, state: State, feed_state: FeedState | None
    ) -> tuple[Floats, dict[str, bytes], Findings, FeedState]:
        """The stages before the model: derived features, the cards' new state, and what is wrong."""
        derived, cards = derive(batch, sent_at, state, self.bundle.contract)
        found, feed_state = self._monitor.watch(batch, derived, sent_at, live, feed_state)
        if cards and found.unpriced.any():
            derived, cards = derive(batch, sent_at, state, self.bundle.contract, found.unpriced)
        return derived, cards, found, feed_state

    def judge(self, batch: Transactions, sent_at: Ints, derived: Floats) -> Decisions:
        """Decide rows whose derived features are known, as if no traffic had come before them."""
        found, _ = self._monitor.watch(batch, derived, sent_at, np.ones(len(batch), bool), None)
        return self._judge(batch, derived_without(found.withheld, derived, self.bundle), found, {})[0]

    def _judge(
        self, sent: Transactions, derived: Floats, found: Findings, debts: Debts
    ) -> tuple[Decisions, Debts]:
        bundle, policy = self.bundle, self.policy
        doubts = found.doubts(feed(sent, bundle.contract), bundle.novelty)
        odd, degraded = np.any(list(doubts.values()), axis=0), found.degraded.astype(bool)
        batch = transactions_without(found.withheld, sent, bundle)
        inputs = model_inputs(batch, derived, bundle.contract)

        resemblances = self._resemblances(inputs, ~(odd | degraded))
        resembling = np.isin(np.arange(len(batch)), list(resemblances))
        draws = policy.audit.draws(batch.ids, bundle.version)
        # What may be reviewed in any case must reach an investigator with the ensemble's own score.
        doubted = odd | degraded | resembling | (draws < policy.audit.approvals)
        answers = self._cascade.answer(
            inputs, batch.amounts, policy, doubted=doubted, sample_hashes=_sample_hashes(batch.ids)
        )

        evidence = Evidence(
            prediction=answers.prediction,
            amounts=batch.amounts,
            cleared=answers.passes == 0,
            odd=odd,
            degraded=degraded,
            excessive=found.excessive,
            resembling=resembling,
            draws=draws,
            weekly=found.weekly,
        )
        routing = self._router.route(evidence, debts)
        holding = doubts | {
            Reason.DEGRADED: degraded,
            Reason.CAPPED: routing.capped,
            Reason.UNCERTAIN: routing.uncertain,
            Reason.RESEMBLES_FRAUD: routing.resembling,
            Reason.AUDIT: routing.audited,
            Reason.CERTAIN: np.ones(len(batch), bool),
        }
        first = np.argmax([holding[reason] for reason in Reason], axis=0)
        decisions = Decisions(
            transactions=sent,
            prediction=answers.prediction,
            reviewed=routing.reviewed,
            review_chances=routing.review_chances,
            declined=routing.declined,
            reasons=np.array([reason.text for reason in Reason], dtype=object)[first],
            degraded=found.degraded,
            resemblances={row: like for row, like in resemblances.items() if routing.resembling[row]},
            passes=answers.passes,
            sample=answers.sample,
            model_version=bundle.version,
            policy_versions=routing.policy_versions,
        )
        return decisions, routing.debts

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


def _sample_hashes(ids: Texts) -> Floats:
    """Evenly from 0 to 1, and the same for a transaction wherever and whenever it is decided."""
    return np.fromiter(map(crc32, map(str.encode, ids.tolist())), np.float64, len(ids)) / 2**32
