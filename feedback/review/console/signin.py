"""The sign-in and invitation pages. Only these and the health check answer without a session."""

import logging
import re
from base64 import urlsafe_b64decode, urlsafe_b64encode
from dataclasses import dataclass
from typing import Annotated

import msgspec
from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from ....errors import InputError, ServiceError
from ..auth import credentials, identities, passwords
from ..auth.accounts import Account
from ..auth.oidc import Attempt, Provider
from ..errors import ForbiddenError, status_of
from .cookies import set_cookie, with_session
from .guard import same_site, with_passwords
from .parameters import Address, Db, Typed
from .rendering import page
from .repeats import once
from .returning import local

CALLBACK = "/login/sso/callback"
LONGEST_ATTEMPT = 15 * 60
"""Seconds that a person may spend at the provider."""

router = APIRouter(dependencies=[Depends(same_site)], include_in_schema=False)
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pending:
    """A single sign-on that has begun. Each has a cookie of its own, so that several tabs can sign in."""

    attempt: Attempt
    then: str

    @staticmethod
    def cookie(state: str) -> str:
        return f"dubio_sso_{state}"

    def encode(self) -> str:
        return urlsafe_b64encode(msgspec.json.encode(self)).decode()

    @classmethod
    def of(cls, request: Request, state: str) -> "Pending | None":
        try:
            return msgspec.json.decode(urlsafe_b64decode(request.cookies[cls.cookie(state)]), type=cls)
        except (KeyError, ValueError, msgspec.DecodeError):
            return None


async def _provider(request: Request) -> Provider:
    provider: Provider | None = request.app.state.provider
    if not provider:
        raise ForbiddenError("Single sign-on is not set up.")
    return provider


Sso = Annotated[Provider, Depends(_provider)]


@router.get("/login")
def login_page(request: Request, then: str = "", unsaved: bool = False) -> Response:
    return _login(request, then, unsaved=unsaved)


@router.post("/login", dependencies=[Depends(with_passwords)])
def login(
    request: Request,
    database: Db,
    address: Address,
    name: Typed = "",
    password: Typed = "",
    then: Annotated[str, Form()] = "",
    unsaved: Annotated[bool, Form()] = False,
) -> Response:
    try:
        return with_session(request, passwords.sign_in(database, name, password, address), then)
    except InputError as error:
        return _login(request, then, error, name=name, unsaved=unsaved)


@router.get("/login/sso")
async def go_to_provider(request: Request, provider: Sso, then: str = "") -> Response:
    """A link leads here and not a form, whose redirect to another site the security policy would stop."""
    try:
        url, attempt = await provider.begin(request.app.state.url + CALLBACK)
    except (InputError, ServiceError) as error:
        return _failed(request, then, error)
    name, value = Pending.cookie(attempt.state), Pending(attempt, local(then)).encode()
    return set_cookie(request, RedirectResponse(url, 303), name, value, CALLBACK, LONGEST_ATTEMPT)


@router.get(CALLBACK)
async def return_from_provider(
    request: Request,
    provider: Sso,
    database: Db,
    address: Address,
    state: str = "",
    code: str = "",
    error: str = "",
) -> Response:
    if not (pending := Pending.of(request, state)):
        stale = "This sign-in has expired, or was begun in another browser. Try again."
        return _login(request, "", ForbiddenError("The provider did not sign you in." if error else stale))
    try:
        if error or not code:
            reason = error if re.fullmatch(r"\w{1,100}", error) else "it gave no reason"
            raise ForbiddenError(f"The provider did not sign you in: {reason}.")
        identity = await provider.identify(request.app.state.url + CALLBACK, pending.attempt, code)
        session = await run_in_threadpool(identities.sign_in, database, identity, address)
        response = with_session(request, session, pending.then)
    except (InputError, ServiceError) as problem:
        response = _failed(request, pending.then, problem)
    response.delete_cookie(Pending.cookie(pending.attempt.state), CALLBACK)
    return response


@router.get("/invitation/{secret}", dependencies=[Depends(with_passwords)])
def invitation_page(request: Request, database: Db, secret: str) -> Response:
    with database.reading() as turn:
        return _invitation(request, passwords.invited(turn, secret))


@router.post("/invitation/{secret}", dependencies=[Depends(with_passwords)])
def accept(
    request: Request, database: Db, secret: str, name: Typed = "", password: Typed = "", again: Typed = ""
) -> Response:
    with database.reading() as turn:
        account = passwords.invited(turn, secret)
    try:
        return with_session(request, passwords.accept(database, secret, name, confirmed(password, again)))
    except InputError as error:
        return _invitation(request, account, name, error)


@router.get("/entrance/{secret}", dependencies=[Depends(with_passwords)])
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


def _failed(request: Request, then: str, problem: InputError | ServiceError) -> Response:
    _log.warning("%s", problem)
    return _login(request, then, problem)


def _login(
    request: Request,
    then: str,
    problem: InputError | ServiceError | None = None,
    *,
    name: str = "",
    unsaved: bool = False,
) -> Response:
    status = status_of(problem) if isinstance(problem, InputError) else 503 if problem else 200
    state = {"then": local(then), "name": name, "unsaved": unsaved, "problem": problem}
    return page(request, "login", status, sign_in=request.app.state.sign_in, once=once(), **state)


def _invitation(
    request: Request, account: Account | None, name: str = "", problem: InputError | None = None
) -> Response:
    status = status_of(problem) if problem else 200
    return page(request, "invitation", status, account=account, name=name, problem=problem, once=once())
