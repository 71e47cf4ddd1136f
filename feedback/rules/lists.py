"""Lists in the database: each entry with who put it there, why, when and until when."""

import json
import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace
from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Insert,
    Table,
    Text,
    cast,
    delete,
    func,
    insert,
    literal,
    or_,
    select,
    true,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from ...clock import DAY, LATEST, stamp
from ...errors import InputError
from ...models.policy.actions import Then
from ...stream.redaction.tokens import Tokens
from ...stream.rules.checks import Names, check_limits, check_list
from ...stream.rules.definitions import FRAUD_CARDS, ListDefinition
from ...stream.rules.lists import MOST_ENTRIES
from ...stream.rules.syntax import suggestion
from ..review.auth import audit
from ..review.auth.accounts import Account
from ..review.db.database import Database, Turn
from ..review.db.tables import Words, card_blocks, list_entries, lists
from ..review.errors import ConflictError, MissingError
from . import versions
from .rulebook import Rulebook

AT_ONCE = 20_000
"""Entries in one transaction, for which all other writers wait."""
NAMED = 20
"""The most values that a row of the audit trail names when they are added. Removed ones are all named."""
REMOVED = 0
"""As an entry's `until`."""
GRACE = DAY
"""An expired entry is kept this long, for a scorer that works through a backlog."""

_own = list_entries.c
_HOW_TO_UNBLOCK = "Lift its entries, or turn the blocking off with `dubio feedback --block-cards never`."
_REWRITTEN = "revision", "until", "at", "author", "why"


class Stored(NamedTuple):
    """A list in the database."""

    id: int
    definition: ListDefinition
    revision: int


@dataclass(frozen=True)
class Entry:
    """One value on a list."""

    value: str
    author: str
    why: str
    at: int
    until: int | None
    revision: int


def every(turn: Turn, rulebook: Rulebook | None = None) -> list[Stored]:
    definitions = versions.definitions(turn, rulebook)
    rows = {row.name: row for row in turn.sql.execute(select(lists))}
    return [Stored(row.id, one, row.revision) for one in definitions if (row := rows.get(one.name))]


def get(turn: Turn, name: str) -> Stored:
    found = {one.definition.name: one for one in every(turn)}
    if name not in found:
        raise MissingError(f"There is no such list.{suggestion(name, found)}")
    return found[name]


def create(turn: Turn, by: Account, definition: ListDefinition, names: Names) -> None:
    """An empty list that decides nothing yet: its `then` is a change of the rulebook, like a rule."""
    by.require("analyst")
    check_list(definition, names)
    rules, known = versions.current(turn).rulebook.rules, versions.definitions(turn)
    if definition.name in {one.name for one in known} | {one.name for one in rules}:
        raise ConflictError(f'There is already a rule or list called "{definition.name}".')
    check_limits(rules, [*known, replace(definition, then=None)])
    turn.sql.execute(insert(lists).values(name=definition.name, field=definition.field, revision=0))
    audit.record(turn, by.name, "created a list", f"{definition.name}, of {definition.of}")


def acting(turn: Turn, name: str, then: Then | None) -> ListDefinition:
    """A list's definition with another action, for a change of the rulebook."""
    if name == FRAUD_CARDS.name:
        raise ConflictError(f"{name} always declines. {_HOW_TO_UNBLOCK}")
    return replace(get(turn, name).definition, then=then)


def drop(turn: Turn, by: Account, name: str) -> None:
    """Delete a list with its entries, unless a rule reads it, or will once it is approved."""
    by.require("analyst")
    stored = get(turn, name)
    if name == FRAUD_CARDS.name:
        raise ConflictError(f"Dubio keeps {name} itself. {_HOW_TO_UNBLOCK}")
    books = versions.current(turn).rulebook, *(one.rulebook for one in versions.pending(turn))
    for rule in (rule for book in books for rule in book.rules):
        if name in {lookup.list for lookup in rule.parsed.lookups}:
            raise ConflictError(f'The rule "{rule.name}" reads this list. Change or delete that first.')
    if stored.definition.then:
        rulebook = books[0].having(replace(stored.definition, then=None))
        if versions.needs_approval(turn):
            raise ConflictError("This list decides payments. First have it approved that it decides none.")
        versions.change(turn, by, rulebook, "The list was deleted.", based_on=versions.current(turn).number)
    audit.record(turn, by.name, "deleted a list", f"{name}, with {size(turn, stored):,} entries")
    turn.sql.execute(update(lists).where(lists.c.id == stored.id).values(name=None))


def add(
    turn: Turn,
    by: Account,
    name: str,
    values: Iterable[str],
    tokens: Tokens,
    why: str,
    until: int | None = None,
) -> int:
    """Put some values on a list, or give them a new reason and expiry. For many, use `add_many`."""
    stored, why = get(turn, name), versions.reason(why)
    _admit(turn, stored, by, held := as_stored(stored.definition, values, tokens), why, until)
    write(turn, stored, held, by.name, why, until)
    return len(held)


def add_many(
    database: Database, by: Account, name: str, held: Sequence[str], why: str, until: int | None = None
) -> None:
    """As `add`, for what `as_stored` gave, in short transactions. If it is interrupted, repeat it."""
    with database.writing() as turn:
        _admit(turn, stored := get(turn, name), by, held, why := versions.reason(why), until)
    for start in range(0, len(held), AT_ONCE):
        begun = time.monotonic()
        with database.writing() as turn:
            write(turn, stored, held[start : start + AT_ONCE], by.name, why, until)
        # SQLite keeps no queue of writers: one that waits must find the database free when it looks again.
        time.sleep(min((time.monotonic() - begun) / 2, 0.1))


def remove(turn: Turn, by: Account, name: str, values: Iterable[str], tokens: Tokens, why: str) -> int:
    """Lift those of the values that are on the list, and return how many were."""
    stored, why = get(turn, name), versions.reason(why)
    if len(held := as_stored(stored.definition, values, tokens)) > AT_ONCE:
        raise InputError(f"Remove at most {AT_ONCE:,} values at once, or delete the list.")
    if gone := sorted(one.value for one in entries(turn, stored, AT_ONCE, among=held)):
        write(turn, stored, gone, by.name, why, REMOVED)
        audit.record(turn, by.name, "removed from a list", f"{name}: {', '.join(gone)}. {why}".strip())
    if name == FRAUD_CARDS.name:
        label = {"lifted_id": card_blocks.c.transaction_id, "lifted_known_at": card_blocks.c.known_at}
        turn.sql.execute(update(card_blocks).where(card_blocks.c.card_id.in_(gone)).values(label))
    return len(gone)


def entries(
    turn: Turn,
    stored: Stored,
    count: int,
    *,
    before: int | None = None,
    among: Collection[str] | None = None,
) -> list[Entry]:
    """Those in force, the newest first. `before` is the `revision` of the last one of the previous page."""
    query = select(_own.value, _own.author, _own.why, _own.at, _own.until, _own.revision)
    query = query.where(_own.list_id == stored.id, or_(_own.until.is_(None), _own.until > turn.now))
    if before is not None:
        query = query.where(_own.revision < before)
    query = (
        query.order_by(_own.revision.desc()) if among is None else query.where(_own.value.in_(list(among)))
    )
    return [Entry(*row) for row in turn.sql.execute(query.limit(count))]


def find(turn: Turn, stored: Stored, value: str, tokens: Tokens) -> Entry | None:
    """By a value as a person gives it, such as a card number."""
    return next(iter(entries(turn, stored, 1, among=[stored.definition.stored(value, tokens)])), None)


def size(turn: Turn, stored: Stored) -> int:
    rows = select(func.count()).where(_own.list_id == stored.id)
    return turn.sql.execute(rows).scalar_one() - (turn.sql.scalar(rows.where(_own.until <= turn.now)) or 0)


def prepared(database: Database, name: str, values: Iterable[str], tokens: Tokens) -> list[str]:
    """`as_stored` outside a write, for the first card number waits for Kafka, which knows the key."""
    with database.reading() as turn:
        definition = get(turn, name).definition
    return as_stored(definition, values, tokens)


def as_stored(definition: ListDefinition, values: Iterable[str], tokens: Tokens) -> list[str]:
    """Distinct, and sorted, which is the order that a database takes in most quickly."""
    held = set()
    for place, value in enumerate(values, 1):
        try:
            held.add(definition.stored(value, tokens))
        except InputError as error:
            raise InputError(f'List "{definition.name}", value {place:,}: {error}') from error
    return sorted(held)


def write(turn: Turn, stored: Stored, held: Sequence[str], author: str, why: str, until: int | None) -> None:
    # One JSON array binds several times more quickly than as many rows.
    array = literal(json.dumps(list(map(Words.escaped, held)), ensure_ascii=False), Text)
    if is_sqlite := turn.sql.dialect.name == "sqlite":
        given = func.json_each(array).table_valued("value", "key")  # which counts from 0
    else:
        unnested = func.json_array_elements_text(cast(array, postgresql.JSON))
        given = unnested.table_valued("value", with_ordinality="key").render_derived()
    same = {"list_id": stored.id, "until": until, "at": turn.now, "author": author, "why": why}
    row: dict[str, ColumnElement[Any]] = {name: literal(one, _own[name].type) for name, one in same.items()}
    revision = given.c.key + literal(_revise(turn, stored, len(held)) + is_sqlite, BigInteger)
    row |= {"value": given.c.value, "revision": revision}
    rows = select(*row.values()).where(true())
    turn.sql.execute(upsert(turn, list_entries, _REWRITTEN).from_select(list(row), rows))


def write_each(turn: Turn, stored: Stored, author: str, reasons: Mapping[str, tuple[str, int]]) -> None:
    """As `write`, where each value has its own reason and expiry."""
    same, first = (
        {"list_id": stored.id, "at": turn.now, "author": author},
        _revise(turn, stored, len(reasons)),
    )
    if rows := [
        same | {"value": value, "why": why, "until": until, "revision": revision}
        for revision, (value, (why, until)) in enumerate(reasons.items(), first + 1)
    ]:
        turn.sql.execute(upsert(turn, list_entries, _REWRITTEN), rows)


def upsert(turn: Turn, table: Table, rewritten: Iterable[str]) -> Insert:
    new = sqlite.insert(table) if turn.sql.dialect.name == "sqlite" else postgresql.insert(table)
    changed = {name: new.excluded[name] for name in rewritten}
    return new.on_conflict_do_update(index_elements=list(table.primary_key), set_=changed)


def sweep(turn: Turn, followed: Iterable[Stored]) -> bool:
    """Delete some entries that have expired, or whose removal has been followed, or whose list is gone.

    True if there may be more.
    """
    gone = turn.sql.scalars(select(lists.c.id).where(lists.c.name.is_(None))).all()
    ended = {one.id: (_own.until < turn.now - GRACE) & (_own.revision <= one.revision) for one in followed}
    for list_id, which in (ended | dict.fromkeys(gone, true())).items():
        some = select(_own.value).where(_own.list_id == list_id, which).limit(AT_ONCE)
        deleted = turn.sql.execute(delete(list_entries).where(_own.list_id == list_id, _own.value.in_(some)))
        if deleted.rowcount == AT_ONCE:
            return True
    turn.sql.execute(delete(lists).where(lists.c.id.in_(gone)))
    return False


def named(values: Sequence[str]) -> str:
    return ", ".join(values) if len(values) <= NAMED else f"{len(values):,} values"


def _revise(turn: Turn, stored: Stored, entries: int) -> int:
    """Reserve a revision for each of so many entries, and return the last that was taken before."""
    own = update(lists).where(lists.c.id == stored.id, lists.c.name.is_not(None))
    raised = own.values(revision=lists.c.revision + entries).returning(lists.c.revision)
    if (revision := turn.sql.scalar(raised)) is None:
        raise ConflictError(f'The list "{stored.definition.name}" has just been deleted.')
    return int(revision) - entries


def _admit(turn: Turn, stored: Stored, by: Account, held: Sequence[str], why: str, until: int | None) -> None:
    if not held:
        raise InputError("Give at least one value.")
    if until is not None and not turn.now < until <= LATEST:
        raise InputError("An entry's expiry must lie in the future.")
    # The revision bounds the size, and spares most additions a count.
    if stored.revision + len(held) > MOST_ENTRIES and size(turn, stored) + len(held) > MOST_ENTRIES:
        raise InputError(f"A list holds {MOST_ENTRIES:,} values at most. Remove some, or use a second list.")
    detail = f"{stored.definition.name}: {named(held)}{f', until {stamp(until)}' if until else ''}. {why}"
    audit.record(turn, by.name, "added to a list", detail.strip())
