"""Rate limiting of sign-in attempts, which holds across restarts and for any number of consoles."""

import secrets
from hashlib import sha256

from sqlalchemy import delete, func, insert, select

from ....clock import MINUTE
from ..db.database import Turn
from ..db.tables import attempts
from ..errors import ThrottledError

WINDOW = 15 * MINUTE
# The first is the lowest, so that one stranger cannot lock a colleague out.
AT_A_NAME_FROM_AN_ADDRESS, AT_A_NAME, FROM_AN_ADDRESS = 5, 20, 50


def admit(turn: Turn, name: str, address: str) -> str:
    """Count an attempt as failed until it is forgiven, so that guesses in parallel count too."""
    turn.sql.execute(delete(attempts).where(attempts.c.at <= turn.now - WINDOW))
    limits = {
        _subject(name, address): AT_A_NAME_FROM_AN_ADDRESS,
        _subject(name, None): AT_A_NAME,
        _subject(None, address): FROM_AN_ADDRESS,
    }
    for subject, most in limits.items():
        so_far = select(func.count(), func.min(attempts.c.at)).where(attempts.c.subject == subject)
        count, first = turn.sql.execute(so_far).one()
        if count >= most:
            minutes = -((turn.now - first - WINDOW) // MINUTE)
            raise ThrottledError(f"Too many wrong passwords. Try again in {minutes} min.")
    attempt = secrets.token_hex(8)
    turn.sql.execute(
        insert(attempts), [{"subject": one, "attempt": attempt, "at": turn.now} for one in limits]
    )
    return attempt


def forgive(turn: Turn, attempt: str) -> None:
    """Stop counting an attempt that has succeeded."""
    turn.sql.execute(delete(attempts).where(attempts.c.attempt == attempt))


def forget(turn: Turn, name: str) -> None:
    """Stop counting the attempts at this name, from any address: its password is no longer the same."""
    at_the_name = select(attempts.c.attempt).where(attempts.c.subject == _subject(name, None))
    turn.sql.execute(delete(attempts).where(attempts.c.attempt.in_(at_the_name)))


def _subject(name: str | None, address: str | None) -> str:
    """Hashed, for people type passwords where the name goes."""
    return sha256(repr((name, address)).encode()).hexdigest()
