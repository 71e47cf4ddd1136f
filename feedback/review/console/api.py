"""The JSON API, for a bank's own case tool."""

from typing import Any

from fastapi import APIRouter, Depends, Request, Response

from ....errors import InputError
from ....stream.redaction.card_numbers import mask
from ....stream.rules.syntax import suggestion
from .. import claims, queue, verdicts
from ..auth import audit
from . import dossier, export, views
from .guard import Client, admin_client, with_token
from .listings import case_view, listing
from .parameters import Day, Db, Earlier, Finding, Id, Narrowing, Number, Page, Records, Remark

PREFIX = "/api/v1"
REFUSALS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing, revoked or expired."},
    403: {"description": "The account's role does not allow it."},
    404: {"description": "There is no such thing."},
    409: {"description": "Somebody else was first; `detail` says who."},
}


def _without_unknown_parameters(request: Request) -> None:
    """A misspelt filter would claim or export cases that were not asked for."""
    operation = request.app.openapi()["paths"][request.scope["route"].path_format][request.method.lower()]
    known = [one["name"] for one in operation.get("parameters", ()) if one["in"] == "query"]
    if unknown := [mask(name[:80]) for name in request.query_params if name not in known]:
        raise InputError(f'There is no parameter "{unknown[0]}".{suggestion(unknown[0], known)}')


def api_router() -> APIRouter:
    guards = [Depends(with_token), Depends(_without_unknown_parameters)]
    return APIRouter(prefix=PREFIX, dependencies=guards, responses=REFUSALS)


router = api_router()


@router.get("/queue")
def list_open_cases(database: Db, explainer: Records, filters: Narrowing, page: Page = 1) -> views.Listing:
    """By expected loss and deadline, 50 to a page."""
    with database.reading() as turn:
        found = listing(turn, explainer, queue.waiting(turn, filters, page))
        return found.model_copy(update={"count": queue.count(turn, filters)})


@router.get("/settled")
def list_settled_cases(database: Db, explainer: Records, search: Id = "", page: Page = 1) -> views.Listing:
    """The latest first. `search` is the whole id of a transaction or a card."""
    with database.reading() as turn:
        return listing(turn, explainer, queue.settled(turn, search, page))


@router.post("/next")
def claim_next_case(
    database: Db, explainer: Records, account: Client, filters: Narrowing
) -> views.Case | None:
    """Claim the next case with its card, in place of the account's earlier claim. Null if none is free."""
    with database.writing() as turn:
        case = claims.claim_next(turn, account, filters)
    with database.reading() as turn:
        return case_view(turn, explainer, case) if case else None


@router.get("/cases/{case_id}")
def get_case(database: Db, explainer: Records, case_id: Number) -> views.Dossier:
    with database.reading() as turn:
        return dossier.of_case(turn, explainer, case_id)


@router.post("/cases/{case_id}/claim")
def claim_case(database: Db, explainer: Records, account: Client, case_id: Number) -> views.Case:
    """Claim the case with its card, or renew the lease."""
    with database.writing() as turn:
        case = claims.claim(turn, account, case_id)
    with database.reading() as turn:
        return case_view(turn, explainer, case)


@router.post("/cases/{case_id}/release", status_code=204)
def release_case(database: Db, account: Client, case_id: Number) -> None:
    with database.writing() as turn:
        claims.release(turn, account, case_id)


@router.post("/cases/{case_id}/skip", status_code=204)
def skip_case(database: Db, account: Client, case_id: Number, remark: Remark | None = None) -> None:
    """Release the card. `next` no longer offers this account the cases that are open on it now."""
    with database.writing() as turn:
        claims.skip(turn, account, case_id, remark.note if remark else "")


@router.post("/cases/{case_id}/verdict")
def give_verdict(database: Db, account: Client, case_id: Number, finding: Finding) -> views.Verdict:
    """It needs no claim, but is refused while somebody else holds the card. Sending it twice does no harm."""
    with database.writing() as turn:
        return views.Verdict.model_validate(verdicts.give(turn, account, case_id, **vars(finding)))


@router.get("/transactions")
def look_up_transaction(database: Db, explainer: Records, account: Client, id: Id) -> views.Dossier:
    with database.reading() as turn:
        found = dossier.of_transaction(turn, explainer, id)
    with database.writing() as turn:
        audit.record_lookup(turn, account.name, id)
    return found


@router.get("/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_cases(
    database: Db, explainer: Records, account: Client, first: Day = None, last: Day = None
) -> Response:
    """Those opened on these UTC days, both included."""
    return export.of_cases(database, explainer, account, first, last)


@router.get("/admin/audit", dependencies=[Depends(admin_client)])
def list_audit_trail(database: Db, before: Earlier = None) -> list[views.AuditEntry]:
    """For admins. The latest 1,000 entries whose id is below `before`."""
    with database.reading() as turn:
        return [views.AuditEntry.model_validate(entry) for entry in audit.latest(turn, 1000, before=before)]


@router.get("/openapi.json")
def describe_api(request: Request) -> dict[str, Any]:
    description: dict[str, Any] = request.app.openapi()
    return description
