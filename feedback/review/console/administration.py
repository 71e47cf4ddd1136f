"""The admins' pages: accounts and the audit trail."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from ....errors import InputError
from ..auth import accounts, audit, credentials
from ..auth.accounts import Account, StaffRole
from ..db.database import Database, Turn
from ..errors import ConflictError, status_of
from ..queue import PAGE
from . import export
from .cookies import concealing, revealed, revealing
from .guard import User, admin, with_passwords
from .parameters import Db, Earlier, Number, Typed
from .rendering import go_to, page

ACCOUNTS = "/admin/accounts"

router = APIRouter(prefix="/admin", dependencies=[Depends(admin)], include_in_schema=False)


@router.get("/accounts")
def accounts_page(request: Request, database: Db) -> Response:
    return concealing(request, _accounts(request, database))


@router.post("/accounts", dependencies=[Depends(with_passwords)])
def create(
    request: Request, database: Db, by: User, role: Annotated[StaffRole, Form()], name: Typed = ""
) -> Response:
    try:
        with database.writing() as turn:
            secret = accounts.invite(turn, by.name, accounts.create(turn, by.name, name, role))
    except InputError as error:
        return _accounts(request, database, {"name": name, "role": role}, error)
    return revealing(request, ACCOUNTS, secret)


@router.post("/accounts/{account_id}/invite", dependencies=[Depends(with_passwords)])
def invite_again(request: Request, database: Db, by: User, account_id: Number) -> Response:
    with database.writing() as turn:
        return revealing(request, ACCOUNTS, accounts.invite(turn, by.name, _another(turn, by, account_id)))


@router.post("/accounts/{account_id}/role")
def change_role(database: Db, by: User, account_id: Number, role: Annotated[StaffRole, Form()]) -> Response:
    with database.writing() as turn:
        if (account := _another(turn, by, account_id)).issuer:
            raise ConflictError(f"{account.name}'s role comes from their groups at the identity provider.")
        accounts.set_role(turn, by.name, account, role)
    return go_to(ACCOUNTS)


@router.post("/accounts/{account_id}/disabled")
def switch(database: Db, by: User, account_id: Number, disabled: Annotated[bool, Form()]) -> Response:
    with database.writing() as turn:
        accounts.set_disabled(turn, by.name, _another(turn, by, account_id), disabled)
    return go_to(ACCOUNTS)


@router.get("/audit")
def audit_page(request: Request, database: Db, before: Earlier = None) -> Response:
    with database.reading() as turn:
        entries = audit.latest(turn, PAGE + 1, before=before)
    return page(request, "audit", entries=entries[:PAGE], has_more=len(entries) > PAGE)


@router.get("/audit/export")
def export_audit(database: Db, account: User) -> Response:
    return export.of_audit(database, account)


def _another(turn: Turn, by: Account, account_id: int) -> Account:
    if account_id == by.id:
        raise ConflictError("Only another admin can change your account, so that one always remains.")
    return accounts.get(turn, account_id)


def _accounts(
    request: Request,
    database: Database,
    draft: dict[str, str] | None = None,
    problem: InputError | None = None,
) -> Response:
    with database.reading() as turn:
        invitation = credentials.check(turn, "invitation", secret := revealed(request))
        state = {
            "accounts": accounts.everyone(turn),
            "invited": invitation and accounts.get(turn, invitation.account_id),
            "invitation": f"{request.app.state.url}/invitation/{secret}",
            "sign_in": request.app.state.sign_in,
        }
    return page(
        request, "accounts", status_of(problem) if problem else 200, draft=draft, problem=problem, **state
    )
