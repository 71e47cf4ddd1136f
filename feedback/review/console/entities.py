"""Assembling all that is known of one card or other entity, and searching for any id."""

import re
from collections import Counter, defaultdict
from typing import Literal

import numpy as np

from ....models.policy.actions import Then
from ....stream.redaction.card_numbers import mask
from ...rules import lists
from .. import cases, queue
from ..db.database import Turn
from ..errors import MissingError
from ..evidence.explanation import CaseExplainer
from ..evidence.payments import Entity
from . import dossier, views, wording
from .listings import case_views, payment_views
from .rule_views import Entry
from .views import View

MOST_NEIGHBOURS = 10
"""Of each field."""


class Neighbour(views.Entity):
    """Another entity that some of the same payments name."""

    payments: int


class Neighbours(View):
    """Those of one field, among the payments of one page."""

    field: views.Masked
    count: int
    commonest: list[Neighbour]


class Membership(View):
    """A list of the entity's field."""

    name: str
    then: Then | None
    """What the list does by itself with a payment whose value is on it."""
    entry: Entry | None
    """Null if the entity is not on it."""


class EntityRecord(views.Entity):
    """An entity with one page of its payments."""

    count: int
    """Of all its payments in the ledger."""
    payments: list[views.Payment]
    """The latest first."""
    earlier: int | None
    """As `before`, it gives the next page. Null on the last."""
    open_cases: list[views.Case]
    """Of a card."""
    lists: list[Membership]
    neighbours: list[Neighbours]


class Match(View):
    """Something that has the id which was searched for."""

    kind: Literal["case", "payment", "entity"]
    case_id: int | None = None
    entry: int | None = None
    """Of the payment in the ledger."""
    entity: views.Entity | None = None


def identify(turn: Turn, explainer: CaseExplainer, field: str, value: str, of: int | None) -> Entity:
    """By its value, where a card number stands for its token, or by the entry `of` one of its payments."""
    if of is None:
        candidates = (Entity.of(field, spelling) for spelling in _spellings(explainer, value))
    else:
        named = explainer.archive.entities(np.array([of])).get(of, [])
        candidates = (one for one in named if one.field == Entity.of(field, "").field)
    for entity in candidates:
        if _is_in_database(turn, entity) or len(explainer.archive.entries_of(entity)):
            return entity
    raise MissingError(f"No payment has this value of {mask(field)}. {wording.IN_THE_LEDGER}")


def record_of(turn: Turn, explainer: CaseExplainer, entity: Entity, before: int | None) -> EntityRecord:
    entries = explainer.archive.entries_of(entity)
    earlier = entries if before is None else entries[entries < before]
    named = explainer.archive.entities(page := earlier[-queue.PAGE :])
    named = {entry: others for entry, others in named.items() if entity in others}
    payments = explainer.archive.at_entries(np.array(list(named), np.int64))
    waiting = queue.open_in(turn, cases.lot_of(entity.value, ""))[0] if entity.is_card else []
    return EntityRecord(
        field=entity.field,
        value=entity.value,
        entry=max(named, default=None),
        count=len(entries),
        payments=payment_views(turn, explainer, sorted(payments, key=lambda one: -one.timestamp)),
        earlier=int(page[0]) if len(earlier) > len(page) else None,
        open_cases=case_views(turn, explainer, waiting),
        lists=memberships(turn, entity),
        neighbours=_neighbours(entity, named),
    )


def memberships(turn: Turn, entity: Entity) -> list[Membership]:
    def membership(stored: lists.Stored) -> Membership:
        entry = next(iter(lists.entries(turn, stored, 1, among=[entity.value])), None)
        own = {"name": stored.definition.name, "then": stored.definition.then, "entry": entry}
        return Membership.model_validate(own)

    return [membership(one) for one in lists.every(turn) if one.definition.of.name == entity.field]


def search(turn: Turn, explainer: CaseExplainer, typed: str) -> list[Match]:
    """All that has this whole id or number."""
    case, payment = dossier.locate(turn, explainer, typed)
    found = [Match(kind="payment", entry=payment.entry)] if payment else []
    numbers = [case.id] if case and not payment else []
    if number := re.fullmatch(r"(?:case)?\s*#?\s*([0-9]{1,15})", typed.strip(), re.IGNORECASE):
        numbers.append(int(number[1]))
    found += [Match(kind="case", case_id=one.id) for one in cases.numbered(turn, numbers)]
    for value in _spellings(explainer, typed):
        entities: dict[Entity, int | None] = dict(explainer.archive.entities_with(value))
        if (card := Entity.card(value)) not in entities and _is_in_database(turn, card):
            if mask(value) == value:
                entities[card] = None
            elif case_id := queue.latest_of_card(turn, value):  # no link may hold it, and no payment does
                found.append(Match(kind="case", case_id=case_id))
        for entity, entry in entities.items():
            found.append(Match(kind="entity", entity=views.Entity(**entity._asdict(), entry=entry)))
        if found:
            break
    return found


def _spellings(explainer: CaseExplainer, typed: str) -> list[str]:
    """As it was typed, and with a token for a card number."""
    return list(dict.fromkeys([typed.strip(), explainer.tokens.text(typed.strip())]))


def _is_in_database(turn: Turn, entity: Entity) -> bool:
    has_case = entity.is_card and queue.latest_of_card(turn, entity.value) is not None
    return has_case or any(one.entry for one in memberships(turn, entity))


def _neighbours(entity: Entity, named: dict[int, list[Entity]]) -> list[Neighbours]:
    last = {other: entry for entry, others in named.items() for other in others}
    counts = Counter(other for others in named.values() for other in others if other != entity)
    by_field = defaultdict[str, list[Neighbour]](list)
    for other, count in counts.most_common():
        by_field[other.field].append(Neighbour(**other._asdict(), entry=last[other], payments=count))
    return [
        Neighbours(field=field, count=len(others), commonest=others[:MOST_NEIGHBOURS])
        for field, others in sorted(by_field.items())
    ]
