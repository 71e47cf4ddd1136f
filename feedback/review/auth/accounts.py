"""The people who may use the console, and what an admin does to their accounts."""

import unicodedata
from dataclasses import dataclass
from typing import Literal, get_args

from sqlalchemy import ColumnElement, delete, insert, select, update

from ....clock import DAY
from ....errors import InputError
from ....infra.sign_in import StaffRole as StaffRole
from ....stream.redaction.card_numbers import mask
from ..db.database import Turn
from ..db.tables import accounts, claims
from ..errors import ConflictError, ForbiddenError, MissingError
from . import audit, credentials, throttle

Role = Literal["payments", StaffRole]
"""A payment system may call `dubio serve`, and nothing in the console."""

OPERATOR = "(command line)"
"""In the audit trail. No account can have this name."""

LONGEST_NAME = 100
PROVIDED_TOKEN_LIFETIME = 30 * DAY
"""Nothing tells the console when a person leaves the identity provider, so their tokens end sooner."""

# Phones type the curly apostrophe. The two joiners are invisible, and part of Persian and Indic spelling.
_ALIKE = str.maketrans({"\N{RIGHT SINGLE QUOTATION MARK}": "'", "\u200c": None, "\u200d": None})


@dataclass(frozen=True)
class Account:
    """A user of the console."""

    id: int
    name: str
    role: Role
    disabled: bool
    has_password: bool
    issuer: str | None = None
    """The identity provider that vouches for this person. A local account has none."""

    def acts_as(self, role: StaffRole) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)

    def require(self, role: StaffRole) -> None:
        if not self.acts_as(role):
            raise ForbiddenError(f"Only an {role} may do this, and your role is {self.role}.")


def operator(login: str) -> Account:
    """Whoever runs a command. They can write to the database, and so may do all that an admin may."""
    return Account(0, f"{OPERATOR} {login}", "admin", disabled=False, has_password=False)


def canonical(name: str) -> str:
    """A name in the form that is compared: case-folded and Unicode-normalised.

    >>> canonical("Jürgen Weiß") == canonical("JÜRGEN WEISS")
    True
    """
    return unicodedata.normalize("NFKC", name).translate(_ALIKE).strip().casefold()


def is_name(name: str) -> bool:
    """In any script. Its first character sets it apart from Dubio's own, such as `OPERATOR`."""
    compared = canonical(name)
    starts_well = compared[:1].isalnum() or compared.startswith("_")
    return starts_well and compared.isprintable() and "  " not in compared and len(name) <= LONGEST_NAME


def everyone(turn: Turn, *which: ColumnElement[bool]) -> list[Account]:
    own = accounts.c
    query = select(own.id, own.name, own.role, own.disabled, own.password_hash.is_not(None), own.issuer)
    return [Account(*row) for row in turn.sql.execute(query.where(*which).order_by(own.canonical_name))]


def get(turn: Turn, account_id: int | None) -> Account:
    if not (found := everyone(turn, accounts.c.id == account_id)):
        raise MissingError("There is no such account.")
    return found[0]


def named(turn: Turn, name: str) -> Account | None:
    return next(iter(everyone(turn, accounts.c.canonical_name == canonical(name))), None)


def create(
    turn: Turn, by: str, name: str, role: Role, *, issuer: str | None = None, subject: str | None = None
) -> Account:
    """Create an account. A local one has no password until an invitation is accepted."""
    if not is_name(name := name.strip()):
        raise InputError(
            f"A name has up to {LONGEST_NAME} visible characters and single spaces, and starts with a "
            "letter or a digit."
        )
    if taken := named(turn, name):
        raise ConflictError(f"There is already an account called {taken.name}.")
    row = {"name": name, "canonical_name": canonical(name), "issuer": issuer, "subject": subject}
    new = insert(accounts).values(role=role, disabled=False, **row).returning(accounts.c.id)
    audit.record(turn, by, "created an account", f"{name}, {role}")
    return get(turn, turn.sql.execute(new).scalar_one())


def invite(turn: Turn, by: str, account: Account) -> str:
    """Reset the account's password and credentials, and return the secret of a link to choose a password."""
    if account.disabled:
        raise ConflictError(f"The account {account.name} is disabled. An admin must enable it first.")
    if account.issuer or account.role == "payments":
        way = "single sign-on" if account.issuer else "tokens"
        raise ConflictError(f"The account {account.name} uses {way}, and has no password.")
    shut_out(turn, account)
    throttle.forget(turn, canonical(account.name))
    _update(turn, account, password_hash=None)
    audit.record(turn, by, "reset a password" if account.has_password else "made an invitation", account.name)
    return credentials.issue(turn, "invitation", account.id)


def invite_first_admin(turn: Turn) -> str | None:
    """The secret of a link to become the first admin; None if there is one. Earlier such links end."""
    credentials.revoke_all(turn, None)
    return None if everyone(turn, accounts.c.role == "admin") else credentials.issue(turn, "invitation", None)


def set_role(turn: Turn, by: str, account: Account, role: StaffRole) -> None:
    """It holds at once, for the account's sessions and tokens too."""
    if account.role == "payments":
        raise ConflictError("A payment system's account keeps its role. Create another account.")
    if role != account.role:
        _update(turn, account, role=role)
        if role == "viewer":
            _release_claim(turn, account)
        audit.record(turn, by, "changed a role", f"{account.name}, from {account.role} to {role}")


def set_disabled(turn: Turn, by: str, account: Account, disabled: bool) -> None:
    if disabled != account.disabled:
        _update(turn, account, disabled=disabled)
        shut_out(turn, account)
        throttle.forget(turn, canonical(account.name))
        audit.record(turn, by, "disabled an account" if disabled else "enabled an account", account.name)


def shut_out(turn: Turn, account: Account) -> None:
    """End the account's sessions, tokens, links and claim."""
    credentials.revoke_all(turn, account.id)
    _release_claim(turn, account)


def make_token(turn: Turn, by: str, account: Account, label: str) -> str:
    audit.record(turn, by, "made a token", f"{account.name}: {label}")
    lifetime = PROVIDED_TOKEN_LIFETIME if account.issuer else None
    return credentials.issue(turn, "token", account.id, mask(label), lifetime)


def revoke_token(turn: Turn, by: str, account: Account, token: credentials.Credential) -> None:
    credentials.revoke(turn, token)
    audit.record(turn, by, "revoked a token", f"{account.name}: {token.label}")


def _update(turn: Turn, account: Account, **values: object) -> None:
    turn.sql.execute(update(accounts).where(accounts.c.id == account.id).values(**values))


def _release_claim(turn: Turn, account: Account) -> None:
    turn.sql.execute(delete(claims).where(claims.c.account_id == account.id))
