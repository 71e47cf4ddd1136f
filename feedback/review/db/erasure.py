"""Removing one value from the database: its cases, its places on lists, and its mentions."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sqlalchemy import Column, ColumnElement, Row, delete, func, select, update

from ....errors import InputError
from ....models.data.normalisation import fold
from ....models.data.profiles import CARD, MERCHANT
from ....stream.sent import folded_category
from ...rules import lists
from ..cases import AT_ONCE, lot_of
from ..messages import features_in
from .database import Turn
from .migrations.versions.v1_cases import APPEND_ONLY
from .tables import (
    audit,
    card_blocks,
    cases,
    claims,
    list_entries,
    outbox,
    rule_proposals,
    rule_versions,
    skips,
    verdicts,
)

ERASED = "(erased)"
UNMISTAKABLE = 8
"""Characters. A shorter value in a free text may well mean something else."""

_FREE_TEXTS = audit.c.detail, verdicts.c.note, list_entries.c.why, rule_versions.c.why, rule_proposals.c.why
_UNGUARDED = {
    "sqlite": (["DROP TRIGGER no_update", "DROP TRIGGER no_delete"], APPEND_ONLY["sqlite"]),
    "postgresql": (
        ["ALTER TABLE audit DISABLE TRIGGER append_only"],
        ["ALTER TABLE audit ENABLE TRIGGER append_only"],
    ),
}


class Records(NamedTuple):
    """What the database has of a value."""

    column: str
    value: str
    cases: list[Row[*tuple[Any, ...]]]
    lists: dict[int, str]
    """The names of those that hold it, by their ids."""
    ids: list[str]
    """Of its payments in the ledger."""

    @classmethod
    def of(cls, turn: Turn, column: str, value: str, ids: Collection[str]) -> "Records":
        own = select(cases.c.id, cases.c.transaction_id, cases.c.lot, cases.c.settled_at)
        if (column,) in (CARD, MERCHANT):
            found = list(turn.sql.execute(own.where(cases.c[column] == value)))
        else:
            rows = turn.sql.execute(own.add_columns(cases.c.message).execution_options(yield_per=AT_ONCE))
            found = [row for row in rows if _was_sent(row.message, column, value)]
        for some in _batches(list(ids)):
            found += turn.sql.execute(own.where(cases.c.transaction_id.in_(some)))
        alike = {one.id: one.definition.name for one in lists.every(turn) if one.definition.of.name == column}
        listed = select(list_entries.c.list_id).where(
            list_entries.c.list_id.in_(alike), list_entries.c.value == value
        )
        holding = {one: alike[one] for one in turn.sql.scalars(listed)}
        return cls(column, value, list({case.id: case for case in found}.values()), holding, list(ids))

    def require_settled(self, turn: Turn) -> None:
        """Every review is owed its final decision, and that names the payment."""
        if count := sum(case.settled_at is None for case in self.cases):
            raise InputError(
                f"{count:,} of its cases are still open, so nothing was erased. Decide them, or wait for "
                "their deadlines, and try again."
            )
        ids = [f'"{case.transaction_id}"'.encode() for case in self.cases]
        if any(one in sent for sent in turn.sql.scalars(select(outbox.c.value)) if sent for one in ids):
            raise InputError(
                "A decision on one of its cases is still to be sent, so nothing was erased. Let "
                "`dubio feedback` run, and try again."
            )

    def counts(self) -> Counter[str]:
        return Counter(cases=len(self.cases), list_entries=len(self.lists))

    def remove(self, turn: Turn) -> int:
        """Gives the number of texts that mentioned it. Vacuum afterwards."""
        blanked = update(audit).values(case_id=None, transaction_id=None, detail=ERASED)
        with _audit_unguarded(turn):
            for some in _batches(self.cases):
                numbers = [case.id for case in some]
                turn.sql.execute(blanked.where(audit.c.case_id.in_(numbers)))
                for column in (verdicts.c.case_id, skips.c.case_id, cases.c.id):
                    turn.sql.execute(delete(column.table).where(column.in_(numbers)))
            for some in _batches([*self.ids, *(case.transaction_id for case in self.cases)]):
                looked_up = (audit.c.action == "looked up") & audit.c.detail.in_(some)
                turn.sql.execute(blanked.where(audit.c.transaction_id.in_(some) | looked_up))
            if (self.column,) == CARD:
                turn.sql.execute(delete(claims).where(claims.c.lot == lot_of(self.value, "")))
                turn.sql.execute(delete(card_blocks).where(card_blocks.c.card_id == self.value))
            listed = list_entries.c.list_id.in_(self.lists), list_entries.c.value == self.value
            turn.sql.execute(delete(list_entries).where(*listed))
            if len(self.value) < UNMISTAKABLE:
                names_it = audit.c.action.like("% a list") | (audit.c.action == "looked up an entity")
                return self._redact(turn, audit.c.detail, names_it)
            return sum(self._redact(turn, one) for one in _FREE_TEXTS)

    def _redact(self, turn: Turn, column: Column[str], *among: ColumnElement[bool]) -> int:
        mentions = select(column).where(
            *among, func.lower(column).contains(self.value.lower(), autoescape=True)
        )
        changed = 0
        for text in set(turn.sql.scalars(mentions)):
            if (redacted := without(self.value, text)) != text:
                change = update(column.table).where(*among, column == text).values({column.name: redacted})
                changed += turn.sql.execute(change).rowcount
        return changed


def without(value: str, text: str) -> str:
    """
    >>> without("c-1", "blocked: c-1, c-12, abc-1. Stolen.")
    'blocked: (erased), c-12, abc-1. Stolen.'
    """
    return re.sub(rf"(?<![\w-]){re.escape(value)}(?![\w-])", ERASED, text, flags=re.IGNORECASE)


def _was_sent(message: bytes, column: str, value: str) -> bool:
    sent = features_in(message).items()
    return any(text and fold(name) == column and folded_category(text) == value for name, text in sent)


def _batches(items: list[Any]) -> Iterator[list[Any]]:
    return (items[start : start + AT_ONCE] for start in range(0, len(items), AT_ONCE))


@contextmanager
def _audit_unguarded(turn: Turn) -> Iterator[None]:
    """Only within this transaction, so no other connection ever finds it so."""
    lifting, restoring = _UNGUARDED[turn.sql.dialect.name]
    for statement in lifting:
        turn.sql.exec_driver_sql(statement)
    yield
    for statement in restoring:
        turn.sql.exec_driver_sql(statement)
