"""What the pages and the API do with lists and their entries."""

from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from ....clock import DAY, EPOCH
from ....stream.redaction.tokens import Tokens
from ...rules import lists, status
from ...rules.performance import Performance
from ..auth.accounts import Account
from ..db.database import Database, Turn
from ..queue import PAGE
from . import rule_views as views
from .rule_requests import NewEntries


def kept(turn: Turn, stored: lists.Stored, performance: Mapping[str, Performance]) -> views.KeptList:
    name = stored.definition.name
    figures = {
        "size": lists.size(turn, stored),
        "trouble": status.read(turn).trouble.get(name),
        "performance": performance.get(name),
    }
    return views.KeptList.model_validate(asdict(stored.definition) | figures)


def entries(
    turn: Turn, stored: lists.Stored, tokens: Tokens, value: str, before: int | None
) -> views.Entries:
    """A page of them, or else the one of this value."""
    among = [stored.definition.stored(value, tokens)] if value.strip() else None
    found = lists.entries(turn, stored, PAGE + 1, before=before, among=among)
    return views.Entries.model_validate({"entries": found[:PAGE], "has_more": len(found) > PAGE})


def values_at(turn: Turn, stored: lists.Stored, revisions: list[int]) -> list[str]:
    """A page names its entries by their revisions, for it shows some values only masked."""
    nearest = (one for revision in revisions for one in lists.entries(turn, stored, 1, before=revision + 1))
    return [one.value for one in nearest if one.revision in revisions]


def add(database: Database, tokens: Tokens, by: Account, name: str, new: NewEntries) -> int:
    held = lists.prepared(database, name, new.values, tokens)
    until = None if new.until is None else (new.until - EPOCH.date()).days * DAY
    lists.add_many(database, by, name, held, new.why, until)
    return len(held)


def lift(database: Database, tokens: Tokens, by: Account, name: str, values: Sequence[str], why: str) -> int:
    held = lists.prepared(database, name, values, tokens)
    with database.writing() as turn:
        return lists.remove(turn, by, name, held, tokens, why)
