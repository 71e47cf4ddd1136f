"""Groups of open cases that share a card, a device, an address or a pattern."""

import time
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

from sqlalchemy import select

from ...models.data.normalisation import fold
from ...models.policy.reasons import Reason
from ..ledger.entities import IDS, names_an_entity
from .cases import AT_ONCE, IS_OPEN
from .db.database import Turn
from .db.tables import cases
from .evidence.payments import Entity
from .messages import decision_in, features_in

RULE, FRAUD_TYPE, FRAUD = PATTERNS = "rule", "resembled_type", "resembles"
"""What else cases may share: the rule that sent them, or the confirmed fraud that they resemble."""
MOST_GROUPED = 10_000
"""The newest open cases."""
REST_PER_WORK = 20


class Member(NamedTuple):
    """An open case, as far as its groups need it."""

    id: int
    transaction_id: str
    amount: float
    currency: str | None
    review_by: int


@dataclass(frozen=True)
class Group:
    """Two or more cases, and all that just these have in common."""

    shared: list[Entity]
    members: list[Member]

    def money(self, usual_currency: str | None) -> dict[str | None, float]:
        totals = defaultdict[str | None, float](float)
        for member in self.members:
            totals[member.currency or usual_currency] += member.amount
        return totals


def links_of(message: bytes, keys: Collection[str]) -> list[Entity]:
    """What a review may share with others. `keys` are the features that the model takes for entities."""
    review = decision_in(message)
    links = [Entity.card(review.card_id)] if review.card_id else []
    for name, value in features_in(message).items():
        if value and (name in keys or names_an_entity(name)) and fold(name) not in (*IDS, *PATTERNS):
            links.append(Entity.of(name, value))
    if review.rule and review.reason == Reason.RULE:
        links.append(Entity(RULE, review.rule))
    if review.resembled_type:
        links.append(Entity(FRAUD_TYPE, review.resembled_type))
    elif review.resembles:
        links.append(Entity(FRAUD, review.resembles[0]))
    return [link for link in dict.fromkeys(links) if link.value]


class Grouping:
    """The groups of the queue. Each case's message is read once."""

    def __init__(self) -> None:
        self._links: dict[Member, list[Entity]] = {}
        self._groups: list[Group] = []
        self._stale_at, self._lock = 0.0, Lock()

    def lately(self, turn: Turn, keys: Collection[str]) -> list[Group]:
        """As `now`, or as it last was, so that busy pages spend little of their time on it."""
        return self.now(turn, keys) if time.monotonic() > self._stale_at else self._groups

    def now(self, turn: Turn, keys: Collection[str]) -> list[Group]:
        """The largest first."""
        with self._lock:
            begun, sharing = time.monotonic(), defaultdict[Entity, list[Member]](list)
            self._stale_at = begun + 1
            self._follow(turn, keys)
            for member, links in self._links.items():
                for link in links:
                    sharing[link].append(member)
            alike = defaultdict[tuple[Member, ...], list[Entity]](list)
            for link, members in sharing.items():
                if len(members) > 1:
                    alike[tuple(members)].append(link)
            groups = (Group(shared, list(members)) for members, shared in alike.items())
            self._groups = sorted(groups, key=lambda group: -len(group.members))
            self._stale_at = begun + REST_PER_WORK * (time.monotonic() - begun)
            return self._groups

    def having(self, link: Entity) -> list[int]:
        """The cases with this link, as of the last `now`."""
        with self._lock:
            return [member.id for member, links in self._links.items() if link in links]

    def _follow(self, turn: Turn, keys: Collection[str]) -> None:
        newest = select(*cases.c[Member._fields]).where(IS_OPEN).order_by(cases.c.review_by.desc())
        members = sorted(map(Member._make, turn.sql.execute(newest.limit(MOST_GROUPED))))
        new = {member.id: member for member in members if member not in self._links}
        for start in range(0, len(ids := list(new)), AT_ONCE):
            query = select(cases.c.id, cases.c.message).where(cases.c.id.in_(ids[start : start + AT_ONCE]))
            self._links |= {new[number]: links_of(one, keys) for number, one in turn.sql.execute(query)}
        self._links = {member: self._links.get(member, []) for member in members}
