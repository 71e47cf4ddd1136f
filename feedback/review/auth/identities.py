"""The accounts of people who sign in through the identity provider. Each is tied to an issuer and subject."""

from itertools import count

from ..db.database import Database, Turn
from ..db.tables import accounts as table
from ..errors import ForbiddenError
from . import accounts, audit, credentials
from .accounts import Account
from .oidc import Identity

PROVIDER = "(identity provider)"
"""In the audit trail. No account can have this name."""


def sign_in(database: Database, identity: Identity, address: str) -> str:
    """Bring the person's account up to date with their groups, and return the secret of a new session."""
    with database.writing() as turn:
        account = _updated(turn, identity)
        if account and identity.role and not account.disabled:
            audit.record(turn, account.name, "signed in", f"{address}, by single sign-on")
            return credentials.issue(turn, "session", account.id)
        reason = "is disabled" if identity.role else "is in no group that has a role"
        name = account.name if account else _free_name(turn, identity)
        audit.record(turn, PROVIDER, "refused a sign-in", f"{name} {reason}")
    raise ForbiddenError(f"The account {name} {reason} in Dubio. Ask an admin for access.")


def _updated(turn: Turn, identity: Identity) -> Account | None:
    issuer, subject, role = identity.issuer, identity.subject, identity.role
    known = accounts.everyone(turn, table.c.issuer == issuer, table.c.subject == subject)
    if role == "admin":
        credentials.revoke_all(turn, None)  # the link to become the first admin
    if not known:
        name = _free_name(turn, identity)
        return accounts.create(turn, PROVIDER, name, role, issuer=issuer, subject=subject) if role else None
    if role:
        accounts.set_role(turn, PROVIDER, known[0], role)
    else:
        accounts.shut_out(turn, known[0])
    return known[0]


def _free_name(turn: Turn, identity: Identity) -> str:
    """A name that is taken gets a number, for a name is no proof that the account is this person's."""
    wanted = next(filter(accounts.is_name, identity.names), "user")
    numbered = (f"{wanted[: accounts.LONGEST_NAME - 10]} ({number})" for number in count(2))
    name = wanted
    while accounts.named(turn, name):
        name = next(numbered)
    return name
