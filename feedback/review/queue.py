"""Queries of the review queue: open cases by priority, settled cases, and the backlog's figures."""

from dataclasses import dataclass

from sqlalchemy import ColumnElement, func, literal, or_, select

from ...clock import HOUR, MINUTE, SECOND
from ...stream.codecs.messages import Action
from ...stream.redaction.card_numbers import mask
from . import outbox
from .cases import IS_OPEN, Case, as_searched, fetch, lot_of, selection
from .db.database import Turn
from .db.tables import cases, desk

PAGE = 50
IN_ORDER = cases.c.rank, cases.c.id
AGES = (15 * MINUTE, HOUR, 2 * HOUR)
UNSENT_AFTER, STALLED_AFTER = 10 * SECOND, MINUTE
LATELY_SETTLED = 2000
"""Cases among which a merchant's whole id is looked for, since that has no index."""
MOST_AT_ONCE = 500
"""Cases that one page offers, and one verdict settles."""


@dataclass(frozen=True, kw_only=True)
class Filters:
    """The criteria by which an investigator narrows the queue."""

    search: str = ""
    reason: str | None = None
    action: Action | None = None
    least_amount: float | None = None

    def conditions(self, turn: Turn) -> list[ColumnElement[bool]]:
        """The SQL conditions for matching open cases. A search for a whole id finds only that id."""
        conditions: list[ColumnElement[bool]] = [IS_OPEN]
        if self.search:
            conditions.append(_matching(turn, self.search))
        if self.reason:
            conditions.append(cases.c.reason == self.reason)
        if self.action:
            conditions.append(cases.c.action == self.action)
        if self.least_amount is not None:
            conditions.append(cases.c.amount >= self.least_amount)
        return conditions


def _matching(turn: Turn, search: str) -> ColumnElement[bool]:
    """An id stays whole after its cases are settled, or the search would move on to another customer."""
    latest = select(cases.c.searchable).where(~IS_OPEN).order_by(cases.c.settled_at.desc())
    settled = latest.limit(LATELY_SETTLED).subquery()
    lines = {f"\n{as_searched(name)}\n" for name in (search, mask(search))}

    def holds_whole(searchable: ColumnElement[str]) -> ColumnElement[bool]:
        return or_(*(searchable.contains(line, autoescape=True) for line in lines))

    witnesses = (
        select(cases.c.id).where(_is_named(search) | _is_named(mask(search))),
        select(cases.c.id).where(IS_OPEN, holds_whole(cases.c.searchable)),
        select(literal(1)).where(holds_whole(settled.c.searchable)),
    )
    if any(turn.sql.scalar(one.limit(1)) for one in witnesses):
        return holds_whole(cases.c.searchable)
    return cases.c.searchable.contains(as_searched(search), autoescape=True)


@dataclass(frozen=True)
class Pulse:
    """The queue's health at a glance: its size, its next deadline, and whether it has stalled."""

    open_cases: int
    next_deadline: int | None
    is_stalled: bool
    """Whether a deadline or the outbox has been waiting for the feedback service."""


@dataclass(frozen=True)
class Backlog:
    """Counts of the open cases by age, and of those settled in the last 24 hours."""

    by_age: list[int]
    """Younger than each of `AGES` in turn, and then the rest."""
    oldest: int | None
    due_within_an_hour: int
    settled_in_a_day: dict[str, int]
    """By `decided_by`."""


def waiting(turn: Turn, filters: Filters, page: int = 1) -> list[Case]:
    """A page of open cases by priority, with one case more if another page follows."""
    ids = select(cases.c.id).where(*filters.conditions(turn)).order_by(*IN_ORDER)
    found = turn.sql.scalars(ids.offset((page - 1) * PAGE).limit(PAGE + 1)).all()
    return fetch(turn, selection(turn).where(cases.c.id.in_(found)).order_by(*IN_ORDER))


def count(turn: Turn, filters: Filters) -> int:
    if filters == Filters():
        return pulse(turn).open_cases
    return turn.sql.execute(select(func.count()).where(*filters.conditions(turn))).scalar_one()


def settled(turn: Turn, search: str = "", page: int = 1) -> list[Case]:
    """A page of settled cases, the latest first. There are too many to search by anything but a whole id."""
    query = selection(turn).where(~IS_OPEN, *([_is_named(search)] if search else []))
    query = query.order_by(cases.c.settled_at.desc(), cases.c.id.desc())
    return fetch(turn, query.offset((page - 1) * PAGE).limit(PAGE + 1))


def names_a_transaction(turn: Turn, search: str) -> bool:
    """Whether this is the id of a case's transaction, or a part of an open one's."""
    whole = select(cases.c.id).where(cases.c.transaction_id == search)
    part = select(cases.c.id).where(IS_OPEN, cases.c.transaction_id.icontains(search, autoescape=True))
    return any(turn.sql.scalar(query.limit(1)) for query in (whole, part))


def latest_of_card(turn: Turn, card_id: str) -> int | None:
    latest: int | None = turn.sql.scalar(
        select(func.max(cases.c.id)).where(cases.c.lot == lot_of(card_id, ""))
    )
    return latest


def open_in(turn: Turn, lot: str) -> tuple[list[Case], int]:
    """The first of a card's open cases, and how many it has."""
    own = cases.c.lot == lot, IS_OPEN
    found = fetch(turn, selection(turn).where(*own).order_by(cases.c.id).limit(MOST_AT_ONCE))
    return found, turn.sql.execute(select(func.count()).where(*own)).scalar_one()


def pulse(turn: Turn) -> Pulse:
    deadline = turn.sql.scalar(select(func.min(cases.c.review_by)).where(IS_OPEN))
    waits = (deadline, STALLED_AFTER), (outbox.waiting_since(turn), UNSENT_AFTER)
    is_stalled = any(since is not None and turn.now - since > patience for since, patience in waits)
    return Pulse(turn.sql.execute(select(desk.c.open_cases)).scalar_one(), deadline, is_stalled)


def backlog(turn: Turn) -> Backlog:
    younger = [func.count().filter(cases.c.opened_at > turn.now - age) for age in AGES]
    due = func.count().filter(cases.c.review_by < turn.now + HOUR)
    figures = select(func.min(cases.c.opened_at), due, *younger, func.count()).where(IS_OPEN)
    oldest, due_soon, *counts = turn.sql.execute(figures).one()
    recent = select(func.count(), func.count().filter(cases.c.settled_by == "deadline"))
    settled, lapsed = turn.sql.execute(recent.where(cases.c.settled_at > turn.now - 24 * HOUR)).one()
    by_settler = {"investigator": settled - lapsed, "deadline": lapsed}
    by_age = [count - before for count, before in zip(counts, [0, *counts], strict=False)]
    return Backlog(by_age, oldest, due_soon, by_settler)


def _is_named(name: str) -> ColumnElement[bool]:
    return (cases.c.transaction_id == name) | (cases.c.lot == lot_of(name, ""))
