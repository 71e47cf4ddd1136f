"""A person's own account: password, tokens, and signing out."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import JSONResponse

from ....errors import InputError
from ..auth import accounts, audit, credentials, passwords
from ..auth.accounts import Account
from ..db.database import Database
from ..errors import status_of
from .cookies import concealing, revealed, revealing, with_session
from .guard import COOKIE, User, signed_in, with_passwords
from .parameters import Address, Db, Number, Typed
from .rendering import go_to, page
from .signin import confirmed

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


@router.get("/account")
def account_page(request: Request, database: Db, account: User) -> Response:
    return concealing(request, _account(request, database, account))


@router.post("/account/password", dependencies=[Depends(with_passwords)])
def change_password(
    request: Request,
    database: Db,
    account: User,
    address: Address,
    old: Typed = "",
    password: Typed = "",
    again: Typed = "",
) -> Response:
    try:
        session = passwords.change(database, account, old, confirmed(password, again), address)
    except InputError as error:
        return _account(request, database, account, problem=error)
    return with_session(request, session, "/account?changed=1")


@router.post("/account/tokens")
def make_token(
    request: Request, database: Db, account: User, label: Annotated[str, Form(max_length=100)]
) -> Response:
    with database.writing() as turn:
        return revealing(request, "/account", accounts.make_token(turn, account.name, account, label))


@router.post("/account/tokens/{token_id}/revoke")
def revoke_token(database: Db, account: User, token_id: Number) -> Response:
    with database.writing() as turn:
        for token in credentials.tokens_of(turn, account.id):
            if token.id == token_id:
                accounts.revoke_token(turn, account.name, account, token)
    return go_to("/account")


@router.get("/account/openapi.json")
def api_description(request: Request) -> Response:
    return JSONResponse(request.app.openapi())


@router.post("/logout")
def log_out(request: Request, database: Db, account: User) -> Response:
    with database.writing() as turn:
        credentials.revoke(turn, request.state.visitor.session)
        audit.record(turn, account.name, "signed out")
    response = go_to("/login")
    response.delete_cookie(COOKIE)
    return response


def _account(
    request: Request, database: Database, account: Account, problem: InputError | None = None
) -> Response:
    with database.reading() as turn:
        tokens = credentials.tokens_of(turn, account.id)
        is_new = credentials.check(turn, "token", secret := revealed(request)) in tokens
    state = {
        "tokens": tokens,
        "token": secret if is_new else None,
        "problem": problem,
        "changed": "changed" in request.query_params,
    }
    return page(request, "account", status_of(problem) if problem else 200, **state)
