"""Assembling a transaction's dossier: all that the database and the ledger know of it."""

import logging

import numpy as np

from ....errors import InputError
from ....models.policy.reasons import Reason
from ....stream.codecs.messages import Decision
from ....stream.fallback import is_fallback
from ....stream.profiles.derivation import PROFILES
from ...rules import versions
from .. import cases, queue
from ..auth import audit
from ..cases import Case
from ..db.database import Turn
from ..errors import MissingError
from ..evidence.explanation import TOLERANCE, CaseExplainer, Findings
from ..evidence.payments import Payment
from ..messages import decision_in, features_in
from . import views, wording
from .listings import case_view, case_views, payment_views

MOST_PUSHES, MOST_PASSES, MOST_HISTORY = 8, 32, 50

_log = logging.getLogger(__name__)


def of_case(turn: Turn, explainer: CaseExplainer, case_id: int) -> views.Dossier:
    case = cases.get(turn, case_id)
    try:
        return _gather(turn, explainer, case, explainer.archive.scoring(case.transaction_id, case.opened_at))
    except InputError as error:  # a damaged ledger must not keep anybody from deciding
        _log.warning("%s", error)
        return _gather(turn, explainer, case, None)


def locate(turn: Turn, explainer: CaseExplainer, typed: str) -> tuple[Case | None, Payment | None]:
    """The case and the ledger's row for a transaction id. Space around the id is tolerated."""
    for name in dict.fromkeys([typed, typed.strip()]):
        found = cases.of_transactions(turn, [name]).get(name), explainer.archive.payments([name]).get(name)
        if any(found):
            return found
    return None, None


def of_transaction(turn: Turn, explainer: CaseExplainer, transaction_id: str) -> views.Dossier:
    if not any(found := locate(turn, explainer, transaction_id)):
        raise MissingError(f"No transaction has this id. {wording.IN_THE_LEDGER}")
    return _gather(turn, explainer, *found)


def of_entry(turn: Turn, explainer: CaseExplainer, entry: int) -> views.Dossier:
    if not (payment := explainer.archive.at_entry(entry)):
        raise MissingError(f"The ledger has no entry {entry}. {wording.IN_THE_LEDGER}")
    case = cases.of_transactions(turn, [payment.transaction_id]).get(payment.transaction_id)
    return _gather(turn, explainer, case, payment)


def _gather(
    turn: Turn, explainer: CaseExplainer, case: Case | None, payment: Payment | None
) -> views.Dossier:
    archive, findings = explainer.archive, explainer.examine(payment) if payment else None
    card = payment and payment.card_id
    on_the_card, count = archive.around(card, payment.timestamp) if payment and card else ([], 0)
    resembles = list(archive.payments(payment.resembles).values()) if payment and payment.resembles else []
    similar = explainer.precedents(payment) if payment else []
    payments = [*filter(None, [payment]), *on_the_card, *resembles, *(one.payment for one, _ in similar)]
    told = {one.entry: one for one in payment_views(turn, explainer, payments)}
    own = told[payment.entry].case if payment else None
    others, count_open = queue.open_in(turn, case.lot) if case else ([], 0)
    named = archive.entities(np.array([payment.entry])).get(payment.entry, []) if payment else []
    decided = decision_in(cases.message_of(turn, case)) if case and not payment else payment
    assert decided
    return views.Dossier.model_validate(
        {
            "case": case and (own or case_view(turn, explainer, case)),
            "payment": payment and told[payment.entry],
            "why": _why(turn, case, decided, findings),
            "rule": decided.rule,
            "other_hits": [name for name in decided.rule_hits or () if name != decided.rule],
            "reason_codes": [
                {"code": code, "sentence": wording.SENTENCES.get(code)} for code in decided.reason_codes or ()
            ],
            "without_model": is_fallback(decided.degraded),
            "profiles_unknown": PROFILES in ((payment and payment.degraded) or ()),
            "features": _features(turn, case, findings),
            "on_the_card": [told[one.entry] for one in on_the_card],
            "count_on_the_card": count,
            "open_on_the_card": case_views(
                turn, explainer, [one for one in others if case and one.id != case.id]
            ),
            "count_open_on_the_card": count_open - (case is not None and case.settled_at is None),
            "has_left_ledger": bool(case and not payment and archive.has_expired(case.paid_at)),
            "named": [one._asdict() | {"entry": payment and payment.entry} for one in named],
            "resembles": [told[one.entry] for one in resembles],
            "similar": [
                vars(one) | {"payment": told[one.payment.entry], "likeness": cosine}
                for one, cosine in similar
            ],
            "history": audit.latest(turn, MOST_HISTORY, case_id=case.id)[::-1] if case else [],
            "recomputed": None,
            "members": [],
            "pushes": [],
        }
        | (_explanation(findings, payment.fraud_probability or 0) if findings and payment else {})
    )


def _why(turn: Turn, case: Case | None, decided: Payment | Decision, findings: Findings | None) -> str:
    payment = decided if isinstance(decided, Payment) else None
    if not (scored := case or payment) or not scored.reason:
        return "This payment came as backfill, to warm the features. Dubio did not decide it."
    reason, probability = scored.reason, scored.fraud_probability or 0
    if decided.rule:
        is_list = decided.rule in {one.name for one in versions.definitions(turn)}
        then = "review" if decided.route == "review" and reason != Reason.AUDIT else decided.action
        own = payment.policy_action if payment else None
        score = None if is_fallback(decided.degraded) else probability
        return wording.ruled(decided.rule, is_list, then or "", reason, score, own)
    policy, degraded = decided.policy_version or "", decided.degraded or ()
    is_challenge = decided.route == "challenge"
    return wording.why(reason, probability, policy, scored.currency, findings, degraded, is_challenge)


def _features(turn: Turn, case: Case | None, findings: Findings | None) -> list[tuple[str, str]]:
    """The features as they were sent, where a case has kept that; and the others as the model read them."""
    statistics = findings.statistics if findings else {}
    read = {push.feature: push.value for push in findings.pushes} | findings.entities if findings else {}
    sent = features_in(cases.message_of(turn, case)) if case else {}
    values = read | sent
    # Profiles come last and as they are declared, which keeps a measure's windows together and in order.
    names = sorted(values.keys() - statistics.keys(), key=wording.feature) + list(statistics)
    return [
        (wording.feature(name, statistics.get(name)), wording.value(name, values[name], statistics.get(name)))
        for name in names
    ]


def _explanation(findings: Findings, recorded: float) -> dict[str, object]:
    score, statistic_of = findings.score, findings.statistics.get
    pushes = [
        views.Push(
            feature=wording.feature(push.feature, statistic_of(push.feature)),
            value=wording.value(push.feature, push.value, statistic_of(push.feature)),
            usual=wording.usual(push, statistic_of(push.feature)),
            log_odds=push.log_odds,
        )
        for push in findings.pushes[:MOST_PUSHES]
        if abs(push.log_odds) >= 0.05
    ]
    return {
        "recomputed": views.Recomputation(fraud_probability=score, agrees=abs(score - recorded) <= TOLERANCE),
        "members": [
            views.Member(fraud_probability=own.mean(), passes=own[:MOST_PASSES].tolist())
            for own in findings.votes
        ],
        "pushes": pushes,
    }
