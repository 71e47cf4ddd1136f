"""The admins' pages: accounts and the audit trail."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response

from ....errors import InputError
from ..auth import accounts, audit
from ..auth.accounts import Role, StaffRole
from ..db.database import Database
from ..errors import status_of
from ..queue import PAGE
from . import export
from .guard import User, admin
from .parameters import Db, Earlier, Number, Typed
from .rendering import go_to, page

router = APIRouter(prefix="/admin", dependencies=[Depends(admin)], include_in_schema=False)


@router.get("/accounts")
def accounts_page(request: Request, database: Db) -> Response:
    return _accounts(request, database)


@router.post("/accounts")
def create(
    request: Request, database: Db, by: User, role: Annotated[StaffRole, Form()], name: Typed = ""
) -> Response:
    try:
        with database.writing() as turn:
            account = accounts.create(turn, by.name, name, role)
            secret = accounts.invite(turn, by.name, account)
    except InputError as error:
        return _accounts(request, database, problem=error)
    return _accounts(request, database, invited=(account.name, secret))


@router.post("/accounts/{account_id}/invite")
def invite_again(request: Request, database: Db, by: User, account_id: Number) -> Response:
    with database.writing() as turn:
        accounts.require_another(by, account := accounts.get(turn, account_id))
        secret = accounts.invite(turn, by.name, account)
    return _accounts(request, database, invited=(account.name, secret))


@router.post("/accounts/{account_id}")
def amend(
    database: Db, by: User, account_id: Number, become: Annotated[Literal[Role, "disabled"], Form()]
) -> Response:
    with database.writing() as turn:
        account = accounts.get(turn, account_id)
        accounts.amend(
            turn, by, account, account.role if become == "disabled" else become, become == "disabled"
        )
    return go_to("/admin/accounts")


@router.get("/audit")
def audit_page(request: Request, database: Db, before: Earlier = None) -> Response:
    with database.reading() as turn:
        entries = audit.latest(turn, PAGE + 1, before=before)
    return page(request, "audit", entries=entries[:PAGE], has_more=len(entries) > PAGE)


@router.get("/audit/export")
def export_audit(database: Db, account: User) -> Response:
    return export.of_audit(database, account)


def _accounts(
    request: Request,
    database: Database,
    invited: tuple[str, str] | None = None,
    problem: InputError | None = None,
) -> Response:
    with database.reading() as turn:
        everyone = accounts.everyone(turn)
    status = status_of(problem) if problem else 200
    return page(
        request,
        "accounts",
        status,
        accounts=everyone,
        invited=invited,
        problem=problem,
        url=request.app.state.url,
    )
