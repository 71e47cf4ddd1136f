"""The stages of a decision. Each is one function on columns, and `Decider` calls them in this order."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce
from operator import or_
from zlib import crc32

import numpy as np

from ..arrays import Bools, Floats, Ints, Texts
from ..clock import DAY, SECOND
from ..models.attribution import LEAST_STRENGTH, Attributor
from ..models.bundle import Bundle, Contract
from ..models.cascade.cascade import Answers, Cascade
from ..models.data.features import Features
from ..models.data.normalisation import fold
from ..models.ensemble.uncertainty import Prediction
from ..models.fewshot.support import Resemblance, Support
from ..models.policy.actions import APPROVE, CHALLENGE, NO_RULE
from ..models.policy.policy import Policy
from ..models.policy.reasons import Reason
from ..models.policy.routing import Debts, Evidence, Router, Routing
from ..models.reason_codes import CODES, ReasonCode, strongest
from .batches import Transactions
from .feed.findings import Findings
from .feed.imputation import transactions_without
from .feed.monitor import FeedState, Monitor
from .profiles.derivation import PROFILES, Derived, derive, feed, model_inputs
from .profiles.profile import State
from .rules.fields import ANSWERS, Inputs
from .rules.ruleset import RuleSet, Ruling

Resemblances = dict[int, Resemblance]
"""The few-shot learner's matches with verified frauds, by row."""

_REASONS, _REASON_NAMES = tuple(Reason), np.array([reason.value for reason in Reason], object)
_OF_RULES = np.array([Reason.RULE.value, Reason.AUDIT.value], object)


@dataclass(frozen=True)
class Profiled:
    """A batch's derived features and the feed monitor's findings, with the state that follows the batch."""

    derived: Derived
    findings: Findings
    feed: FeedState


@dataclass(frozen=True)
class Validated:
    """Transactions as the model may read them, and the doubts about each row's data."""

    batch: Transactions
    """With typical values in place of the inputs that are broken."""
    inputs: Features
    findings: Findings
    doubts: Mapping[Reason, Bools]
    odd: Bools
    """The row has a doubt of its own."""
    degraded: Bools
    """The row is touched by an incident of the whole feed."""


def profile(
    batch: Transactions,
    sent_at: Ints,
    live: Bools,
    state: State | None,
    feed_state: FeedState | None,
    monitor: Monitor,
    contract: Contract,
) -> Profiled:
    """Derive features from the profiles, and check the feed as a whole, which depends on those features."""
    derived = derive(batch, sent_at, state, contract)
    # Unknown profiles would look like a flood of new cards.
    watched = np.nan_to_num(derived.features, nan=DAY / SECOND) if state is None else derived.features
    findings, feed_state = monitor.watch(batch, watched, sent_at, live, feed_state)
    if derived.updates and findings.withheld and findings.unpriced.any():
        derived = derive(batch, sent_at, state, contract, findings.unpriced)
    return Profiled(derived, findings, feed_state)


def validate(sent: Transactions, derived: Floats, findings: Findings, bundle: Bundle) -> Validated:
    """Find the rows that are incomplete or out of distribution, and withhold the inputs that are broken."""
    doubts = findings.doubts(feed(sent, bundle.contract), bundle.novelty)
    batch = transactions_without(findings.withheld, sent, bundle)
    return Validated(
        batch=batch,
        inputs=model_inputs(batch, derived, bundle.contract),
        findings=findings,
        doubts=doubts,
        odd=reduce(or_, doubts.values()),
        degraded=findings.degraded.astype(bool),
    )


def match_known_frauds(rows: Validated, bundle: Bundle, support: Support | None) -> Resemblances:
    """Ask the few-shot learner which of the sound rows resemble a recently verified fraud."""
    if not support or not bundle.learner:
        return {}
    found = support.resemblances(bundle.learner, rows.inputs)
    return {row: like for row, like in found.items() if not (rows.odd[row] or rows.degraded[row])}


def predict(
    rows: Validated, resemblances: Resemblances, audit_draws: Floats, cascade: Cascade, policy: Policy
) -> Answers:
    """Give each row its probability of fraud and its uncertainty."""
    # What may be reviewed in any case must reach an investigator with the ensemble's own score.
    doubted = rows.odd | rows.degraded | _mask(resemblances, rows) | (audit_draws < policy.audit.approvals)
    return cascade.answer(
        rows.inputs, rows.batch.amounts, policy, doubted=doubted, sample_hashes=_hashes(rows.batch.ids)
    )


def apply_rules(
    sent: Transactions, sent_at: Ints, profiled: Mapping[str, Floats], prediction: Prediction, rules: RuleSet
) -> Ruling:
    """Find what the fraud team's rules and lists ask for. They read a payment's values as they were sent."""
    if not rules:
        return Ruling.none(len(sent))
    answers = {name: getattr(prediction, name.removeprefix("fraud_")) for name in ANSWERS}
    inputs = Inputs(sent, {fold(name): values for name, values in profiled.items()} | answers)
    return rules.apply(inputs, np.minimum(sent.times, sent_at))  # a date ahead must not outrun an expiry


def route(
    rows: Validated,
    answers: Answers,
    ruling: Ruling,
    resemblances: Resemblances,
    audit_draws: Floats,
    router: Router,
    debts: Debts,
) -> Routing:
    """Choose each row's action by rule or else by cost, and the reviews and audits that the budget allows."""
    evidence = Evidence(
        prediction=answers.prediction,
        amounts=rows.batch.amounts,
        cleared=answers.passes == 0,
        odd=rows.odd,
        degraded=rows.degraded,
        excessive=rows.findings.excessive,
        resembling=_mask(resemblances, rows),
        draws=audit_draws,
        weekly=rows.findings.weekly,
        ruled=ruling.actions,
    )
    return router.route(evidence, debts)


def give_reasons(rows: Validated, ruling: Ruling, routing: Routing, unprofiled: Bools) -> tuple[Texts, Texts]:
    """For each row, the first `Reason` that holds: with the rules, and without them.

    The model is calibrated without its profiles too, so their lack changes no route. But it is not `certain`.
    """
    holding = {
        Reason.RULE: np.zeros(len(rows.batch), bool),
        **rows.doubts,
        Reason.DEGRADED: rows.degraded,
        Reason.CAPPED: routing.capped,
        Reason.UNCERTAIN: routing.uncertain | (routing.policy_actions == CHALLENGE),
        Reason.RESEMBLES_FRAUD: routing.resembling,
        Reason.AUDIT: routing.audited,
        Reason.CERTAIN: np.ones(len(rows.batch), bool),
    }
    reasons: Texts = _REASON_NAMES[np.array([holding[reason] for reason in _REASONS]).argmax(0)]
    if np.count_nonzero(unprofiled):
        reasons[unprofiled & (reasons == Reason.CERTAIN.value)] = Reason.DEGRADED.value
    return np.where(ruling.actions == NO_RULE, reasons, _OF_RULES.take(routing.audited)), reasons


def give_reason_codes(
    rows: Validated, ruling: Ruling, routing: Routing, rules: RuleSet, attributor: Attributor
) -> Texts:
    """For each row but a plain approval, a list of the causes of its decision, the strongest first.

    What decided outright comes first, then what raised the score if that counted, and last an audit.
    """
    codes, stopped = np.empty(len(rows.batch), object), routing.actions != APPROVE
    if not len(told := (stopped | routing.reviewed).nonzero()[0]):
        return codes
    by_policy, of_rules = (ruling.actions == NO_RULE) | routing.referred, np.full(len(codes), None)
    (ruled,) = (ruling.actions > APPROVE).nonzero()
    of_rules[ruled] = list(map(rules.code_of, ruling.names[ruled].tolist()))
    outright = {
        **{code: of_rules == code for code in (ReasonCode.BLOCKED_CARD, ReasonCode.LISTED, ReasonCode.RULE)},
        ReasonCode.AMOUNT: by_policy & rows.findings.excessive,
        ReasonCode.SYSTEM_FAULT: routing.sampled & (rows.degraded | rows.doubts[Reason.FUTURE_DATED]),
        ReasonCode.MISSING_DETAILS: routing.sampled & rows.doubts[Reason.INCOMPLETE],
        ReasonCode.UNFAMILIAR_DETAILS: routing.sampled & rows.doubts[Reason.UNFAMILIAR],
        ReasonCode.SIMILAR_TO_FRAUD: routing.resembling,
    }
    strengths, by_score = np.zeros((len(told), len(CODES))), ((by_policy & stopped) | routing.uncertain)[told]
    if by_score.any():
        strengths[by_score] = attributor.strengths(rows.inputs[told[by_score]])
    places, holding = list(map(CODES.index, outright)), np.array(list(outright.values()))[:, told].T
    ahead = strengths.max() + np.arange(len(outright), 0, -1)
    strengths[:, places] = np.where(holding, ahead, strengths[:, places])
    strengths[:, CODES.index(ReasonCode.PRECAUTION)] = by_score & ~strengths.any(1)
    strengths[:, CODES.index(ReasonCode.SPOT_CHECK)] = routing.audited[told] * LEAST_STRENGTH / 2
    codes[told] = strongest(strengths)
    return codes


def name_degraded(findings: Findings, unprofiled: Bools) -> Texts:
    """For each row a list of what could not be trusted or known, or None."""
    if not np.count_nonzero(unprofiled):
        return findings.degraded
    pairs = zip(findings.degraded.tolist(), unprofiled.tolist(), strict=True)
    return np.fromiter(([*(names or ()), PROFILES] if lacks else names for names, lacks in pairs), object)


def _mask(resemblances: Resemblances, rows: Validated) -> Bools:
    mask = np.zeros(len(rows.odd), bool)
    if resemblances:
        mask[list(resemblances)] = True
    return mask


def _hashes(ids: Texts) -> Floats:
    """Sampling hashes, uniform from 0 to 1, and the same for a transaction wherever it is decided."""
    return np.fromiter(map(crc32, map(str.encode, ids.tolist())), np.float64, len(ids)) / 2**32
