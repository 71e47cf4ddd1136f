"""The pages where cases are worked: the queue, and a case."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from .. import cases, claims, queue, verdicts
from ..auth.accounts import Account
from ..db.database import Database, Turn
from ..errors import ConflictError
from ..evidence.explanation import CaseExplainer
from ..queue import Filters
from . import dossier, views
from .groupwork import Groups, GroupWork
from .guard import User, signed_in
from .listings import case_views, listing
from .parameters import Db, Earlier, Finding, Narrowing, Note, Number, Page, Records
from .rendering import go_to
from .rendering import page as render
from .rulework import Rules

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


@router.get("/")
def queue_page(
    request: Request,
    database: Db,
    explainer: Records,
    groups: Groups,
    rules: Rules,
    filters: Narrowing,
    page: Page = 1,
    after: Earlier = None,
    none_free: bool = False,
) -> Response:
    if _has_card_number(request, filters):
        return go_to("/", filters)
    with database.reading() as turn:
        state = {
            "listing": listing(turn, explainer, queue.waiting(turn, filters, page)),
            "count": queue.count(turn, filters),
            "pulse": queue.pulse(turn),
            "groups": groups.largest(turn),
            "after": _just_left(turn, explainer, after),
        }
    return render(
        request, "queue", filters=filters, page=page, surge=rules.surge, none_free=none_free, **state
    )


@router.get("/settled")
def settled_page(
    request: Request, database: Db, explainer: Records, filters: Narrowing, page: Page = 1
) -> Response:
    if _has_card_number(request, filters):
        return go_to("/settled", filters)
    with database.reading() as turn:
        found = listing(turn, explainer, queue.settled(turn, filters.search, page))
    return render(request, "settled", listing=found, filters=filters, page=page)


@router.post("/next")
def next_case(database: Db, account: User, filters: Narrowing) -> Response:
    return _move_on(database, account, filters)


@router.get("/cases/{case_id}")
def case_page(
    request: Request,
    database: Db,
    explainer: Records,
    filters: Narrowing,
    case_id: Number,
    after: Earlier = None,
) -> Response:
    return _case(request, database, explainer, filters, case_id, after=after)


@router.post("/cases/{case_id}/claim")
def claim(
    request: Request, database: Db, explainer: Records, account: User, filters: Narrowing, case_id: Number
) -> Response:
    try:
        with database.writing() as turn:
            claims.claim(turn, account, case_id)
    except ConflictError as error:
        return _case(request, database, explainer, filters, case_id, problem=error)
    return go_to(f"/cases/{case_id}", filters)


@router.get("/cases/{case_id}/is-sent")
def is_sent(database: Db, explainer: Records, case_id: Number) -> bool:
    with database.reading() as turn:
        return case_views(turn, explainer, [cases.get(turn, case_id)])[0].is_sent


@router.post("/cases/{case_id}/renew", status_code=204)
def renew(database: Db, account: User, case_id: Number) -> None:
    with database.writing() as turn:
        claims.renew(turn, account, case_id)


@router.post("/cases/{case_id}/release")
def release(database: Db, account: User, filters: Narrowing, case_id: Number) -> Response:
    with database.writing() as turn:
        claims.release(turn, account, case_id)
    return go_to("/", filters)


@router.post("/cases/{case_id}/skip")
def skip(
    database: Db, account: User, filters: Narrowing, case_id: Number, note: Annotated[Note, Form()] = ""
) -> Response:
    with database.writing() as turn:
        claims.skip(turn, account, case_id, note)
    return _move_on(database, account, filters)


@router.post("/cases/{case_id}/verdict")
def give_verdict(
    request: Request,
    database: Db,
    explainer: Records,
    account: User,
    filters: Narrowing,
    case_id: Number,
    finding: Annotated[Finding, Form()],
    and_next: bool = False,
) -> Response:
    try:
        with database.writing() as turn:
            verdicts.give(turn, account, case_id, **vars(finding))
    except ConflictError as error:
        return _case(request, database, explainer, filters, case_id, problem=error, draft=finding)
    if and_next:
        return _move_on(database, account, filters, after=case_id)
    return go_to(f"/cases/{case_id}", filters, after=case_id)


def _move_on(database: Database, account: Account, filters: Filters, after: int | None = None) -> Response:
    with database.writing() as turn:
        case = claims.claim_next(turn, account, filters, finishing=after is not None)
    return (
        go_to(f"/cases/{case.id}", filters, after=after)
        if case
        else go_to("/", filters, after=after, none_free=1)
    )


def _case(
    request: Request,
    database: Database,
    explainer: CaseExplainer,
    filters: Filters,
    case_id: int,
    *,
    after: int | None = None,
    problem: ConflictError | None = None,
    draft: Finding | None = None,
) -> Response:
    with database.reading() as turn:
        found = {
            "dossier": dossier.of_case(turn, explainer, case_id),
            "after": _just_left(turn, explainer, after),
            "groups": GroupWork(explainer).around(turn, case_id),
            "usual_type": verdicts.fraud_type_on(turn, cases.get(turn, case_id)),
            "fraud_types": verdicts.recent_fraud_types(turn),
        }
    return render(
        request, "case", 409 if problem else 200, filters=filters, problem=problem, draft=draft, **found
    )


def _just_left(turn: Turn, explainer: CaseExplainer, case_id: int | None) -> views.Case | None:
    return case_views(turn, explainer, [cases.get(turn, case_id)])[0] if case_id else None


def _has_card_number(request: Request, filters: Filters) -> bool:
    """Its token must then take its place in the address, which browsers keep and the page polls."""
    return request.query_params.get("search", "").strip() != filters.search
