"""Choosing a password, and signing in with it. Each returns the secret of a new session.

Hashing is slow on purpose, so it happens between transactions, where it holds up no other writer.
"""

import secrets
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from threading import Semaphore

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import select, update

from ....errors import InputError
from ..db.database import Database, Turn
from ..db.tables import accounts as table
from ..errors import ForbiddenError
from . import accounts, audit, credentials, throttle
from .accounts import Account

SHORTEST, LONGEST = 12, 256

_argon2 = PasswordHasher()
_hashing = Semaphore(2)
"""Each takes 64 MiB."""


def sign_in(database: Database, name: str, password: str, address: str) -> str:
    def begin_session(turn: Turn, account: Account) -> str:
        audit.record(turn, account.name, "signed in", address)
        return credentials.issue(turn, "session", account.id)

    if not (session := _if_right(database, name, password, address, begin_session, "failed to sign in")):
        raise ForbiddenError("The name or the password is wrong.")
    return session


def invited(turn: Turn, secret: str) -> Account | None:
    """The account that this invitation is for; None for the first admin's."""
    if not (invitation := credentials.check(turn, "invitation", secret)):
        raise ForbiddenError("This link has been used, or has expired. Ask an admin for a new one.")
    return None if invitation.account_id is None else accounts.get(turn, invitation.account_id)


def accept(database: Database, secret: str, name: str, password: str) -> str:
    """Accept an invitation by choosing a password. `name` is used only for the first admin."""
    with database.reading() as turn:
        invited(turn, secret)
    hashed = _hashed(password)
    with database.writing() as turn:
        if not (account := invited(turn, secret)):
            account = accounts.create(turn, accounts.OPERATOR, name, "admin")
            credentials.revoke_all(turn, None)
        return _set(turn, account, hashed, "chose a password")


def change(database: Database, account: Account, old: str, new: str, address: str) -> str:
    """Change a password, and end the account's other sessions."""
    replace = partial(_set, hashed=_hashed(new), action="changed their password")
    if not (
        session := _if_right(database, account.name, old, address, replace, "failed to change their password")
    ):
        raise ForbiddenError("The present password is wrong.")
    return session


def _if_right(
    database: Database,
    name: str,
    password: str,
    address: str,
    act: Callable[[Turn, Account], str],
    failure: str,
) -> str | None:
    """Act if this is the password of an enabled account, and else record the failure."""
    with database.writing() as turn:
        attempt = throttle.admit(turn, accounts.canonical(name), address)
        account = accounts.named(turn, name)
        known = _stored(turn, account)
    # A name that nobody has takes as long to refuse.
    is_right = _matches(known or _nobodys(), password)
    with database.writing() as turn:
        if account and is_right and known and known == _stored(turn, account):
            throttle.forgive(turn, attempt)
            return act(turn, account)
        if account:
            audit.record(turn, account.name, failure, address)
    return None


def _set(turn: Turn, account: Account, hashed: str, action: str) -> str:
    turn.sql.execute(update(table).where(table.c.id == account.id).values(password_hash=hashed))
    credentials.revoke_all(turn, account.id, "session", "invitation")
    throttle.forget(turn, accounts.canonical(account.name))
    audit.record(turn, account.name, action)
    return credentials.issue(turn, "session", account.id)


def _stored(turn: Turn, account: Account | None) -> str | None:
    own = select(table.c.password_hash).where(table.c.id == (account and account.id), ~table.c.disabled)
    hashed: str | None = turn.sql.scalar(own)
    return hashed


def _hashed(password: str) -> str:
    if not SHORTEST <= len(password) <= LONGEST:
        raise InputError(f"A password has {SHORTEST} to {LONGEST} characters.")
    with _hashing:
        return _argon2.hash(unicodedata.normalize("NFKC", password))


def _matches(hashed: str, password: str) -> bool:
    with _hashing, suppress(VerificationError):
        return _argon2.verify(hashed, unicodedata.normalize("NFKC", password))
    return False


@cache
def _nobodys() -> str:
    return _hashed(secrets.token_urlsafe())
