"""The sign-in and invitation pages. Only these and the health check answer without a session."""

import re

from fastapi import APIRouter, Depends, Request, Response

from ....errors import InputError
from ..auth import credentials, passwords
from ..errors import ForbiddenError, status_of
from .guard import COOKIE, same_site
from .parameters import Address, Db, Typed
from .rendering import go_to, page

router = APIRouter(dependencies=[Depends(same_site)], include_in_schema=False)


@router.get("/login")
def login_page(request: Request, then: str = "") -> Response:
    return page(request, "login", then=then, name="", problem=None)


@router.post("/login")
def login(
    request: Request, database: Db, address: Address, name: Typed = "", password: Typed = "", then: Typed = ""
) -> Response:
    try:
        return with_session(request, passwords.sign_in(database, name, password, address), then)
    except InputError as error:
        return page(request, "login", status_of(error), then=then, name=name, problem=error)


@router.get("/invitation/{secret}")
def invitation_page(request: Request, database: Db, secret: str) -> Response:
    with database.reading() as turn:
        return page(request, "invitation", account=passwords.invited(turn, secret), name="", problem=None)


@router.post("/invitation/{secret}")
def accept(
    request: Request, database: Db, secret: str, name: Typed = "", password: Typed = "", again: Typed = ""
) -> Response:
    with database.reading() as turn:
        account = passwords.invited(turn, secret)
    try:
        return with_session(request, passwords.accept(database, secret, name, confirmed(password, again)))
    except InputError as error:
        return page(request, "invitation", status_of(error), account=account, name=name, problem=error)


@router.get("/entrance/{secret}")
def enter(request: Request, database: Db, secret: str) -> Response:
    with database.reading() as turn:
        if not (entrance := credentials.check(turn, "entrance", secret)):
            raise ForbiddenError("This link has expired.")
    with database.writing() as turn:
        return with_session(request, credentials.issue(turn, "session", entrance.account_id))


def confirmed(password: str, again: str) -> str:
    if password != again:
        raise InputError("The two passwords differ.")
    return password


def with_session(request: Request, secret: str, then: str = "") -> Response:
    """A redirect to the local path `then` that sets the session cookie."""
    # A path of plain words cannot lead to another site.
    response = go_to(then if re.fullmatch(r"(/[\w-]+)+", then, re.ASCII) else "/")
    is_secure = "https" in (request.url.scheme, request.app.state.url.partition(":")[0])
    response.set_cookie(COOKIE, secret, httponly=True, samesite="lax", secure=is_secure)
    return response
