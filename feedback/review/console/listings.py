"""Cases and payments as the console shows them, with their verdicts, labels and currencies."""

import logging
from collections.abc import Sequence
from functools import cache

from ....errors import InputError
from .. import cases, outbox, queue, verdicts
from ..cases import Case
from ..db.database import Turn
from ..evidence.explanation import CaseExplainer
from ..evidence.payments import Labels, Payment, Statement
from ..verdicts import Verdict
from . import views

_UNLABELLED = Labels([], None)

_log = logging.getLogger(__name__)


def listing(turn: Turn, explainer: CaseExplainer, found: Sequence[Case]) -> views.Listing:
    shown = case_views(turn, explainer, found[: queue.PAGE])
    return views.Listing(cases=shown, has_more=len(found) > queue.PAGE)


def case_view(turn: Turn, explainer: CaseExplainer, case: Case) -> views.Case:
    return _case_views(turn, explainer, [case], _labels(explainer, [case.transaction_id]))[0]


def case_views(turn: Turn, explainer: CaseExplainer, found: Sequence[Case]) -> list[views.Case]:
    """Only the settled ones have their labels, so that the queue needs no ledger."""
    settled = [case.transaction_id for case in found if case.settled_at is not None]
    return _case_views(turn, explainer, found, _labels(explainer, settled))


def payment_views(turn: Turn, explainer: CaseExplainer, payments: Sequence[Payment]) -> list[views.Payment]:
    ids = [payment.transaction_id for payment in payments]
    found, labels = cases.of_transactions(turn, ids), explainer.archive.labels(ids) if ids else {}
    their_cases = dict(zip(found, _case_views(turn, explainer, list(found.values()), labels), strict=True))
    told, currency = list(map(views.Payment.model_validate, payments)), cache(explainer.currency)
    for view in told:
        own = labels.get(view.transaction_id, _UNLABELLED)
        view.currency = view.currency or currency(view.model_version)
        view.case = their_cases.get(view.transaction_id)
        view.labels = list(map(views.Label.model_validate, own.all))
        view.label = view.case.label if view.case else _label(own.standing, None)
    return told


def _case_views(
    turn: Turn, explainer: CaseExplainer, found: Sequence[Case], labels: dict[str, Labels]
) -> list[views.Case]:
    standing = verdicts.latest(turn, [case.id for case in found if case.settled_at is not None])
    models = cases.model_versions(turn, [case.id for case in found if not case.currency])
    unsent_since, currency = outbox.waiting_since(turn), cache(explainer.currency)

    def view(case: Case) -> views.Case:
        verdict = standing.get(case.id)
        changed_at = max(case.settled_at or 0, verdict.at if verdict else 0)
        more = {
            "verdict": verdict,
            "currency": case.currency or currency(models.get(case.id)),
            "is_sent": unsent_since is None or changed_at < unsent_since,
            "label": _label(labels.get(case.transaction_id, _UNLABELLED).standing, verdict),
        }
        return views.Case.model_validate(vars(case) | more)

    return list(map(view, found))


def _labels(explainer: CaseExplainer, ids: list[str]) -> dict[str, Labels]:
    try:
        return explainer.archive.labels(ids) if ids else {}
    except InputError as error:  # a damaged ledger must not keep anybody from deciding
        _log.warning("%s", error)
        return {}


def _label(standing: Statement | None, verdict: Verdict | None) -> views.Label | None:
    """The ledger's, unless that has yet to hear of a verdict which replaces it."""
    if verdict and (not standing or standing.source in ("investigator", "authentication")):
        said = {"source": "investigator", "timestamp": verdict.at}
        return views.Label.model_validate(vars(verdict) | said)
    return views.Label.model_validate(standing) if standing else None
