"""The append-only audit trail of who did what."""

from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import bindparam, func, insert, select

from ....stream.redaction.card_numbers import mask
from ..db.database import Turn
from ..db.tables import audit, cases


@dataclass(frozen=True)
class Entry:
    """One row of the audit trail."""

    id: int
    at: int
    actor: str
    action: str
    case_id: int | None
    detail: str
    transaction_id: str | None


def record(turn: Turn, actor: str, action: str, detail: str = "", case_id: int | None = None) -> None:
    record_each(turn, actor, [(action, detail, case_id)])


def record_each(turn: Turn, actor: str, deeds: Iterable[tuple[str, str, int | None]]) -> None:
    """Each is an action, its detail and its case. The trail outlives cases, so it keeps the transaction."""
    paid = select(cases.c.transaction_id).where(cases.c.id == bindparam("case")).scalar_subquery()
    entry = insert(audit).values(at=turn.now, actor=actor, case_id=bindparam("case"), transaction_id=paid)
    if rows := [{"action": action, "detail": mask(detail), "case": case} for action, detail, case in deeds]:
        turn.sql.execute(entry, rows)


def record_lookup(turn: Turn, actor: str, transaction_id: str, action: str = "looked up") -> None:
    """Record that a transaction was read. Its id is no card number, so it is not masked."""
    entry = {"at": turn.now, "actor": actor, "action": action, "transaction_id": transaction_id}
    turn.sql.execute(insert(audit).values(detail=transaction_id, **entry))


def latest(turn: Turn, count: int, *, before: int | None = None, case_id: int | None = None) -> list[Entry]:
    own = audit.c
    paid = func.coalesce(own.transaction_id, cases.c.transaction_id)
    query = select(own.id, own.at, own.actor, own.action, own.case_id, own.detail, paid)
    query = query.outerjoin(cases, cases.c.id == own.case_id).order_by(own.id.desc()).limit(count)
    if before is not None:
        query = query.where(own.id < before)
    if case_id is not None:
        query = query.where(own.case_id == case_id)
    return [Entry(*row) for row in turn.sql.execute(query)]
