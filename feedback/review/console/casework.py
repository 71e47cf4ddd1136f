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
from .guard import User, signed_in
from .parameters import Db, Earlier, Finding, Narrowing, Number, Page, Records, Remark
from .rendering import go_to
from .rendering import page as render
from .rulework import Rules

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


@router.get("/")
def queue_page(
    request: Request,
    database: Db,
    rules: Rules,
    filters: Narrowing,
    page: Page = 1,
    after: Earlier = None,
    none_free: bool = False,
) -> Response:
    with database.reading() as turn:
        listing = dossier.listing(turn, queue.waiting(turn, filters, page))
        state = {"pulse": queue.pulse(turn), "after": _just_left(turn, after), "none_free": none_free}
    return render(request, "queue", listing=listing, filters=filters, page=page, surge=rules.surge, **state)


@router.get("/settled")
def settled_page(request: Request, database: Db, filters: Narrowing, page: Page = 1) -> Response:
    with database.reading() as turn:
        listing = dossier.listing(turn, queue.settled(turn, filters.search, page))
    return render(request, "settled", listing=listing, filters=filters, page=page)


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
    database: Db, account: User, filters: Narrowing, case_id: Number, remark: Annotated[Remark, Form()]
) -> Response:
    with database.writing() as turn:
        claims.skip(turn, account, case_id, remark.note)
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
    return go_to(f"/cases/{case_id}", filters)


def _move_on(database: Database, account: Account, filters: Filters, after: int | None = None) -> Response:
    with database.writing() as turn:
        case = claims.claim_next(turn, account, filters)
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
            "after": _just_left(turn, after),
            "fraud_types": verdicts.recent_fraud_types(turn),
        }
    return render(
        request, "case", 409 if problem else 200, filters=filters, problem=problem, draft=draft, **found
    )


def _just_left(turn: Turn, case_id: int | None) -> views.Case | None:
    return dossier.case_views(turn, [cases.get(turn, case_id)])[0] if case_id else None
