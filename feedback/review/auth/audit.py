"""The append-only audit trail of who did what."""

from dataclasses import dataclass

from sqlalchemy import insert, select

from ....stream.redaction.card_numbers import mask
from ..db.database import Turn
from ..db.tables import audit


@dataclass(frozen=True)
class Entry:
    """One row of the audit trail."""

    id: int
    at: int
    actor: str
    action: str
    case_id: int | None
    detail: str


def record(turn: Turn, actor: str, action: str, detail: str = "", case_id: int | None = None) -> None:
    entry = {"at": turn.now, "actor": actor, "action": action, "case_id": case_id, "detail": mask(detail)}
    turn.sql.execute(insert(audit), entry)


def record_lookup(turn: Turn, actor: str, transaction_id: str, action: str = "looked up") -> None:
    """Record that a transaction was read. Its id is no card number, so it is not masked."""
    turn.sql.execute(insert(audit).values(at=turn.now, actor=actor, action=action, detail=transaction_id))


def latest(turn: Turn, count: int, *, before: int | None = None, case_id: int | None = None) -> list[Entry]:
    query = select(audit).order_by(audit.c.id.desc()).limit(count)
    if before is not None:
        query = query.where(audit.c.id < before)
    if case_id is not None:
        query = query.where(audit.c.case_id == case_id)
    return [Entry(*row) for row in turn.sql.execute(query)]
