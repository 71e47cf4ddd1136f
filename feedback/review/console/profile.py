"""A person's own account: password, tokens, and signing out."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import JSONResponse

from ....errors import InputError
from ..auth import audit, credentials, passwords
from ..auth.accounts import Account
from ..db.database import Database
from ..errors import status_of
from .guard import COOKIE, User, signed_in
from .parameters import Address, Db, Number, Typed
from .rendering import go_to, page
from .signin import confirmed, with_session

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


@router.get("/account")
def account_page(request: Request, database: Db, account: User) -> Response:
    return _account(request, database, account)


@router.post("/account/password")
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
    response = with_session(request, session)
    response.headers["Location"] = "/account?changed=1"
    return response


@router.post("/account/tokens")
def make_token(
    request: Request, database: Db, account: User, label: Annotated[str, Form(max_length=100)]
) -> Response:
    with database.writing() as turn:
        token = credentials.issue(turn, "token", account.id, label)
        audit.record(turn, account.name, "made a token", label)
    return _account(request, database, account, token=token)


@router.post("/account/tokens/{token_id}/revoke")
def revoke_token(database: Db, account: User, token_id: Number) -> Response:
    with database.writing() as turn:
        for token in credentials.tokens_of(turn, account.id):
            if token.id == token_id:
                credentials.revoke(turn, token)
                audit.record(turn, account.name, "revoked a token", token.label)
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
    request: Request,
    database: Database,
    account: Account,
    token: str | None = None,
    problem: InputError | None = None,
) -> Response:
    with database.reading() as turn:
        tokens = credentials.tokens_of(turn, account.id)
    state = {
        "tokens": tokens,
        "token": token,
        "problem": problem,
        "changed": "changed" in request.query_params,
    }
    return page(request, "account", status_of(problem) if problem else 200, **state)
