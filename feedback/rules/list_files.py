"""Keeping a file of each list's members for the scorers, by following the database's news."""

import time
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import func, select

from ...clock import LATEST
from ...files import Location
from ...stream.rollout.announcements import ListFile, ListFiles
from ...stream.rules.definitions import Rule
from ...stream.rules.lists import Members, save_members
from ...stream.rules.ruleset import RuleSet
from ..review.db.database import Turn
from ..review.db.tables import list_entries
from .lists import GRACE, Stored, every
from .rulebook import Rulebook

AT_ONCE = 200_000
KEPT_ANNOUNCEMENTS = 5
"""Their files stay, for a scorer that is a few behind."""
RECHECK = 10
"""Seconds after which a file is looked for again, and written anew if it is lost."""


class _Followed(NamedTuple):
    revision: int
    members: Members
    path: Location


class ListFollower:
    """Holds every list in memory, and reads only the entries that were written since it last looked."""

    def __init__(self, folder: Location, announced: ListFiles) -> None:
        self._folder = folder.absolute()
        self._followed: dict[int, _Followed] = {}
        self._announced = deque([announced], KEPT_ANNOUNCEMENTS)
        self._next_check = 0.0

    def files(self, turn: Turn, lists: Iterable[Stored]) -> ListFiles:
        checks = time.monotonic() >= self._next_check
        followed = {one: self._follow(turn, one, checks) for one in lists}
        if checks:
            self._next_check = time.monotonic() + RECHECK
        self._followed = {one.id: held for one, held in followed.items()}
        return ListFiles(tuple(ListFile(one.definition, held.path) for one, held in followed.items()))

    def prune(self, announced: ListFiles) -> None:
        if announced != self._announced[-1]:
            self._announced.append(announced)
            kept = {file.place for one in self._announced for file in one.files}
            for path in set(self._folder.glob("*.safetensors")) - kept:
                path.unlink()

    def _follow(self, turn: Turn, stored: Stored, checks: bool) -> _Followed:
        held = self._followed.get(stored.id)
        if held and held.revision == stored.revision and (not checks or held.path.exists()):
            return held
        # A revision that has fallen is that of a database restored from a backup.
        since, members = held[:2] if held and held.revision <= stored.revision else (0, Members())
        members = members_of(turn, stored, members, since)
        return _Followed(stored.revision, members, save_members(members, self._folder))


def members_of(turn: Turn, stored: Stored, earlier: Members | None = None, since: int = 0) -> Members:
    """A list as scorers hold it. If `earlier` is that as of revision `since`, only the news are read."""
    own, members = list_entries.c, earlier or Members()
    news = select(own.value, func.coalesce(own.until, LATEST))
    news = news.where(own.list_id == stored.id, *[own.revision > since] * bool(since))
    values, untils = list[str](), list[int]()
    # Rows are fetched a few at a time, and so die before the garbage collector has to walk them.
    for value, until in turn.sql.execute(news.execution_options(yield_per=500)):
        values.append(value)
        untils.append(until)
        if len(values) == AT_ONCE:
            members, values, untils = members.plus(values, untils), [], []
    members = members.plus(values, untils)
    lasting = members.untils > turn.now - GRACE
    return Members(members.hashes[lasting], members.untils[lasting])


def ruleset_of(turn: Turn, rulebook: Rulebook, *more: Rule) -> RuleSet:
    """As scorers would run it, with the lists that decide, or that it or `more` rules read."""
    read = {lookup.list for rule in (*rulebook.rules, *more) for lookup in rule.parsed.lookups}
    needed = [one for one in every(turn, rulebook) if one.definition.then or one.definition.name in read]
    return RuleSet(rulebook.rules, {one.definition: members_of(turn, one) for one in needed})
