"""The people who may use the console, and what an admin does to their accounts."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal, get_args

from sqlalchemy import ColumnElement, delete, insert, select, update

from ....errors import InputError
from ..db.database import Turn
from ..db.tables import accounts, claims
from ..errors import ConflictError, ForbiddenError, MissingError
from . import audit, credentials

StaffRole = Literal["viewer", "investigator", "analyst", "admin"]
"""Each may do all that those before it may. A viewer only reads."""
Role = Literal["payments", StaffRole]
"""A payment system may call `dubio serve`, and nothing in the console."""

OPERATOR = "(command line)"
"""In the audit trail. No account can have this name."""


@dataclass(frozen=True)
class Account:
    """A user of the console."""

    id: int
    name: str
    role: Role
    disabled: bool
    has_password: bool

    def acts_as(self, role: StaffRole) -> bool:
        return get_args(Role).index(self.role) >= get_args(Role).index(role)

    def require(self, role: StaffRole) -> None:
        if not self.acts_as(role):
            raise ForbiddenError(f"Only an {role} may do this, and your role is {self.role}.")


def operator(login: str) -> Account:
    """Whoever runs a command. They can write to the database, and so may do all that an admin may."""
    return Account(0, f"{OPERATOR} {login}", "admin", disabled=False, has_password=False)


def canonical(name: str) -> str:
    """A name in the form that is stored and compared: case-folded and Unicode-normalised."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def everyone(turn: Turn, *which: ColumnElement[bool]) -> list[Account]:
    own = accounts.c
    query = select(own.id, own.name, own.role, own.disabled, own.password_hash.is_not(None))
    return [Account(*row) for row in turn.sql.execute(query.where(*which).order_by(own.name))]


def get(turn: Turn, account_id: int | None) -> Account:
    if not (found := everyone(turn, accounts.c.id == account_id)):
        raise MissingError("There is no such account.")
    return found[0]


def named(turn: Turn, name: str) -> Account | None:
    return next(iter(everyone(turn, accounts.c.name == canonical(name))), None)


def create(turn: Turn, by: str, name: str, role: Role) -> Account:
    """Create an account. It has no password until an invitation is accepted."""
    if not re.fullmatch(r"\w[\w.@+ -]{0,99}", name := canonical(name)):
        raise InputError(
            "A name has up to 100 letters, digits, spaces and . @ + -, and starts with a letter."
        )
    if named(turn, name):
        raise ConflictError(f"There is already an account called {name}.")
    new = insert(accounts).values(name=name, role=role, disabled=False).returning(accounts.c.id)
    audit.record(turn, by, "created an account", f"{name}, {role}")
    return get(turn, turn.sql.execute(new).scalar_one())


def invite(turn: Turn, by: str, account: Account) -> str:
    """Reset the account's password and credentials, and return the secret of a link to choose a password."""
    credentials.revoke_all(turn, account.id)
    turn.sql.execute(
        update(accounts).where(accounts.c.id == account.id).values(password_hash=None, disabled=False)
    )
    audit.record(turn, by, "made a link to choose a password", account.name)
    return credentials.issue(turn, "invitation", account.id)


def invite_first_admin(turn: Turn) -> str | None:
    """The secret of a link to become the first admin; None if there is one. Earlier such links end."""
    credentials.revoke_all(turn, None)
    return None if everyone(turn, accounts.c.role == "admin") else credentials.issue(turn, "invitation", None)


def amend(turn: Turn, by: Account, account: Account, role: Role, disabled: bool) -> None:
    """Change another account's role, or disable it, which revokes its credentials and its claim."""
    require_another(by, account)
    if (role == "payments") != (account.role == "payments"):
        raise ConflictError("A payment system's account keeps its role. Create another account.")
    turn.sql.execute(update(accounts).where(accounts.c.id == account.id).values(role=role, disabled=disabled))
    if disabled:
        credentials.revoke_all(turn, account.id)
        turn.sql.execute(delete(claims).where(claims.c.account_id == account.id))
    audit.record(turn, by.name, "changed an account", f"{account.name}, {'disabled' if disabled else role}")


def require_another(by: Account, account: Account) -> None:
    if account.id == by.id:
        raise ConflictError("Only another admin can change your account, so that one always remains.")
