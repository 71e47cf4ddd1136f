"""Claims: leases on cards. A person holds one at a time, with all its open cases, until the lease ends."""

from sqlalchemy import Exists, delete, exists, insert, literal, select, update

from ...clock import MINUTE
from . import cases
from .auth import audit
from .auth.accounts import Account
from .cases import IS_OPEN, Case
from .db.database import Turn
from .db.tables import cases as table
from .db.tables import claims, skips
from .errors import ConflictError
from .queue import IN_ORDER, Filters

LEASE = 10 * MINUTE


def claim_next(turn: Turn, account: Account, filters: Filters, *, finishing: bool = False) -> Case | None:
    """Claim the first matching case that is free and not skipped. Those of the card in hand come first.

    While `finishing` that card, its cases need not match.
    """
    live, matching = select(claims.c.lot).where(claims.c.until > turn.now), filters.conditions(turn)
    first = select(table.c.id).where(~_skipped_by(account)).order_by(*IN_ORDER).limit(1)
    in_hand = turn.sql.scalar(live.where(claims.c.account_id == account.id))
    own = first.where(table.c.lot == in_hand, *([IS_OPEN] if finishing else matching))
    free = first.where(*matching, table.c.lot.not_in(live.where(claims.c.account_id != account.id)))
    case_id = (turn.sql.scalar(own) if in_hand else None) or turn.sql.scalar(free)
    return claim(turn, account, case_id) if case_id else None


def claim(turn: Turn, account: Account, case_id: int) -> Case:
    case = cases.get(turn, case_id)
    if case.settled_at is not None:
        raise ConflictError(f"Case {case_id} is already settled.")
    require_free(case, account)
    turn.sql.execute(delete(claims).where((claims.c.lot == case.lot) | (claims.c.account_id == account.id)))
    turn.sql.execute(insert(claims).values(lot=case.lot, account_id=account.id, until=turn.now + LEASE))
    on_the_card = select(table.c.id).where(table.c.lot == case.lot, IS_OPEN)
    turn.sql.execute(delete(skips).where(skips.c.account_id == account.id, skips.c.case_id.in_(on_the_card)))
    if not case.claimed_by:
        audit.record(turn, account.name, "claimed", case_id=case_id)
    return cases.get(turn, case_id)


def renew(turn: Turn, account: Account, case_id: int) -> None:
    """Extend a lease, even one that has ended, unless the card or the person has another claim by now."""
    own = (claims.c.lot == cases.get(turn, case_id).lot) & (claims.c.account_id == account.id)
    if not turn.sql.execute(update(claims).where(own).values(until=turn.now + LEASE)).rowcount:
        raise ConflictError("You no longer hold this card.")


def release(turn: Turn, account: Account, case_id: int) -> None:
    if _let_go(turn, account, cases.get(turn, case_id)):
        audit.record(turn, account.name, "released", case_id=case_id)


def skip(turn: Turn, account: Account, case_id: int, note: str = "") -> None:
    """Leave the card's open cases to others."""
    case = cases.get(turn, case_id)
    new = select(table.c.id, literal(account.id)).where(
        table.c.lot == case.lot, IS_OPEN, ~_skipped_by(account)
    )
    turn.sql.execute(insert(skips).from_select(["case_id", "account_id"], new))
    _let_go(turn, account, case)
    audit.record(turn, account.name, "skipped", note, case_id)


def require_free(case: Case, account: Account) -> None:
    if case.claimed_by not in (None, account.name):
        raise ConflictError(f"{case.claimed_by} is working this card.")


def release_if_done(turn: Turn, case: Case) -> None:
    remaining = exists().where(table.c.lot == case.lot, IS_OPEN)
    turn.sql.execute(delete(claims).where(claims.c.lot == case.lot, ~remaining))


def _let_go(turn: Turn, account: Account, case: Case) -> bool:
    own = delete(claims).where(claims.c.lot == case.lot, claims.c.account_id == account.id)
    return turn.sql.execute(own).rowcount > 0


def _skipped_by(account: Account) -> Exists:
    return exists().where(skips.c.case_id == table.c.id, skips.c.account_id == account.id)
