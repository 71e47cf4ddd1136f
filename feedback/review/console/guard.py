"""Authentication, authorisation and CSRF checks. Pages take a session cookie; the API takes only a token."""

import hmac
from dataclasses import dataclass, field
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from ....clock import MINUTE
from ....infra.sign_in import SignInSettings
from ....stream.rules.definitions import FRAUD_CARDS
from ..auth import accounts, credentials
from ..auth.accounts import Account
from ..auth.credentials import Credential, Kind
from ..db.database import Database
from ..errors import ForbiddenError
from .parameters import Db
from .repeats import once

COOKIE = "dubio_session"
POLLING = "X-Polling"
"""Marks a request that a page makes by itself, which does not keep an idle session alive."""
VIEWERS_FORMS = ("/account/", "/logout", "/lookup")
"""The only paths to which a viewer may send a form."""


class SignedOutError(Exception):
    """The request has no valid session. It is answered with a redirect to the login page."""


@dataclass(frozen=True)
class Visitor:
    """A signed-in account, with its session and CSRF token."""

    account: Account
    session: Credential
    csrf: str
    once: str = field(default_factory=once)
    """For the hidden field by which `repeats` knows a form of this page."""


def same_site(request: Request) -> None:
    """Refuse a cross-site form. This also guards the forms before sign-in, which have no CSRF token."""
    site = request.headers.get("Sec-Fetch-Site", "same-origin")
    if request.method != "GET" and site not in ("same-origin", "none"):
        raise ForbiddenError("This form was sent from another site.")


async def with_passwords(request: Request) -> None:
    if request.app.state.sign_in.no_passwords:
        raise ForbiddenError("Passwords are turned off. People sign in by single sign-on.")


def csrf_token(session: str) -> str:
    return hmac.new(session.encode(), b"csrf", "sha256").hexdigest()


def _visitor(request: Request, database: Db) -> Visitor:
    secret = request.cookies.get(COOKIE, "")
    if not (found := _holder(request, database, "session", secret)):
        raise SignedOutError
    request.state.visitor = visitor = Visitor(*found, csrf_token(secret))
    return visitor


async def signed_in(request: Request, visitor: Annotated[Visitor, Depends(_visitor)]) -> Account:
    """The account of the request's session. Anything but a GET must also carry the CSRF token."""
    if request.method != "GET":
        same_site(request)
        if not hmac.compare_digest(str((await request.form()).get("csrf")).encode(), visitor.csrf.encode()):
            raise ForbiddenError("This form is from an earlier session. Load its page again, and retry.")
    return _authorised(request, visitor.account)


def with_token(
    request: Request,
    database: Db,
    given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> Account:
    """The account of the request's bearer token."""
    if not given or not (found := _holder(request, database, "token", given.credentials)):
        detail = "Send a valid token from the console's account page, as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, detail, {"WWW-Authenticate": "Bearer"})
    return _authorised(request, found[0])


def _authorised(request: Request, account: Account) -> Account:
    """Every route with an account passes here, so none needs a check of its own against viewers."""
    if request.method != "GET" and not request.url.path.startswith(VIEWERS_FORMS):
        account.require("investigator")
    return account


User = Annotated[Account, Depends(signed_in)]
Client = Annotated[Account, Depends(with_token)]


def admin(account: User) -> None:
    account.require("admin")


def admin_client(account: Client) -> None:
    admin(account)


def _analyst(account: User) -> Account:
    account.require("analyst")
    return account


def _analyst_client(account: Client) -> Account:
    return _analyst(account)


def may_edit(account: Account, list_name: str) -> bool:
    """Whoever gives verdicts may block a card or lift a block. Another list may approve, as a rule can."""
    return account.acts_as("investigator" if list_name == FRAUD_CARDS.name else "analyst")


def _list_editor(account: User, name: str) -> Account:
    return account if may_edit(account, name) else _analyst(account)


def _list_editor_client(account: Client, name: str) -> Account:
    return _list_editor(account, name)


ListEditor = Annotated[Account, Depends(_list_editor)]
ListEditorClient = Annotated[Account, Depends(_list_editor_client)]
Analyst = Annotated[Account, Depends(_analyst)]
AnalystClient = Annotated[Account, Depends(_analyst_client)]


def _holder(
    request: Request, database: Database, kind: Kind, secret: str
) -> tuple[Account, Credential] | None:
    with database.reading() as turn:
        if not (credential := credentials.check(turn, kind, secret)):
            return None
        account = accounts.get(turn, credential.account_id)
    if not _is_admitted(request.app.state.sign_in, account, kind):
        return None
    if POLLING not in request.headers and turn.now - credential.used_at > MINUTE:
        with database.writing() as turn:
            credentials.touch(turn, credential)
    return account, credential


def _is_admitted(sign_in: SignInSettings, account: Account, kind: Kind) -> bool:
    """A way of signing in that is turned off takes its sessions and tokens with it."""
    if account.disabled or account.role == "payments":
        return False
    if account.issuer:
        return account.issuer == sign_in.issuer
    is_program = kind == "token" and not account.has_password
    return sign_in.passwords or is_program
