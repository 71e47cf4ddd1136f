"""Expiring credentials: sessions, API tokens and links. Only the hashes of their secrets are stored."""

import secrets
from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from sqlalchemy import ColumnElement, delete, insert, select, update

from ....clock import DAY, HOUR
from ..db.database import Turn
from ..db.tables import accounts, credentials

Kind = Literal["session", "token", "invitation", "entrance"]
"""An entrance is a link that signs in without a password. Only the demo makes one."""

LIFETIMES: dict[Kind, int] = {
    "session": 12 * HOUR,
    "token": 365 * DAY,
    "invitation": 3 * DAY,
    "entrance": 12 * HOUR,
}
LONGEST_IDLE = HOUR
"""Of a session."""


@dataclass(frozen=True)
class Credential:
    """A stored session, token or link, without its secret."""

    id: int
    account_id: int | None
    label: str
    used_at: int
    expires_at: int


def issue(
    turn: Turn, kind: Kind, account_id: int | None, label: str = "", lifetime: int | None = None
) -> str:
    """Create a credential and return its secret."""
    # Sessions alone pile up. A clock that is ahead for a moment must not cost anyone a token.
    ended = (credentials.c.kind == "session") & (credentials.c.expires_at <= turn.now)
    turn.sql.execute(delete(credentials).where(ended))
    secret = secrets.token_urlsafe(32)
    expires_at = turn.now + (lifetime or LIFETIMES[kind])
    row = {"kind": kind, "account_id": account_id, "label": label, "expires_at": expires_at}
    turn.sql.execute(insert(credentials).values(digest=digest(secret), used_at=turn.now, **row))
    return secret


def check(turn: Turn, kind: Kind, secret: str) -> Credential | None:
    """The credential of this secret, unless it is unknown, has expired or is an idle session."""
    found = _valid(turn, kind, credentials.c.digest == digest(secret))
    if not found or (kind == "session" and turn.now - found[0].used_at >= LONGEST_IDLE):
        return None
    return found[0]


def tokens_of(turn: Turn, account_id: int) -> list[Credential]:
    return _valid(turn, "token", credentials.c.account_id == account_id)


def tokens_with_role(turn: Turn, role: str) -> dict[str, int]:
    """By its digest, when each token of an enabled account with this role expires."""
    own, is_theirs = credentials.c, (accounts.c.role == role) & ~accounts.c.disabled
    query = select(own.digest, own.expires_at).join(accounts).where(own.kind == "token", is_theirs)
    return {row.digest: row.expires_at for row in turn.sql.execute(query)}


def touch(turn: Turn, credential: Credential) -> None:
    turn.sql.execute(update(credentials).where(credentials.c.id == credential.id).values(used_at=turn.now))


def revoke(turn: Turn, credential: Credential) -> None:
    turn.sql.execute(delete(credentials).where(credentials.c.id == credential.id))


def revoke_all(turn: Turn, account_id: int | None, *kinds: Kind) -> None:
    own = delete(credentials).where(credentials.c.account_id == account_id)
    turn.sql.execute(own.where(credentials.c.kind.in_(kinds or LIFETIMES)))


def _valid(turn: Turn, kind: Kind, which: ColumnElement[bool]) -> list[Credential]:
    own = credentials.c
    query = select(own.id, own.account_id, own.label, own.used_at, own.expires_at).order_by(own.id)
    return [
        Credential(*row)
        for row in turn.sql.execute(query.where(which, own.kind == kind, own.expires_at > turn.now))
    ]


def digest(secret: str) -> str:
    return sha256(secret.encode()).hexdigest()
