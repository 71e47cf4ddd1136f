"""The search, and the routes of a card or another entity, as pages and in the API."""

import re
from typing import Annotated

from fastapi import APIRouter, Depends, Form, Path, Request, Response

from ....stream.codecs.messages import LONGEST_ID
from ....stream.rules.definitions import ListDefinition
from ....stream.rules.fields import FEATURES
from ...ledger.entities import IDS
from ..auth import audit
from ..auth.accounts import Account
from ..db.database import Database
from ..errors import ConflictError
from ..evidence.explanation import CaseExplainer
from ..evidence.payments import Entity
from . import entities, listwork, views
from .api import api_router
from .entities import EntityRecord, Match
from .guard import Client, User, may_edit, signed_in
from .parameters import Db, Earlier, Id, Records, Typed
from .rendering import address_of, go_to, page
from .rule_requests import Expiry, ListAction, Name, NewEntries, Reasoned
from .rulework import Rules, RuleWork

pages, api = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False), api_router()

InPath = Annotated[str, Path(max_length=2 * LONGEST_ID)]


class Listing(Reasoned):
    """The form that puts an entity on a list, or takes it off. Without a name, a list is made for it."""

    name: Name = ""
    lift: bool = False
    until: Expiry = None


def _entity(database: Db, explainer: Records, field: InPath, value: Id = "", of: Earlier = None) -> Entity:
    with database.reading() as turn:
        return entities.identify(turn, explainer, field, value, of)


Named = Annotated[Entity, Depends(_entity)]


@pages.get("/lookup")
def search_page(request: Request, database: Db, explainer: Records, id: Id = "") -> Response:
    with database.reading() as turn:
        found = entities.search(turn, explainer, id) if id.strip() else []
    if len(found) == 1:
        return go_to(address_of(found[0]))
    return page(request, "lookup", 200 if found or not id.strip() else 404, typed=id, found=found)


@pages.post("/lookup")
def search_form(request: Request, database: Db, explainer: Records, id: Typed = "") -> Response:
    """A form, so that no card number stays in an address, a browser's history or a proxy's log."""
    return search_page(request, database, explainer, id)


@pages.get("/entities/{field}")
def entity_page(
    request: Request, database: Db, explainer: Records, account: User, entity: Named, before: Earlier = None
) -> Response:
    record = _looked_up(database, explainer, account, entity, before)
    return page(request, "entity", record=record, is_first=before is None, may_edit=may_edit)


@pages.post("/entities/{field}/lists")
def set_listing(
    database: Db,
    explainer: Records,
    rules: Rules,
    by: User,
    field: InPath,
    form: Annotated[Listing, Form()],
    value: Id = "",
    of: Earlier = None,
) -> Response:
    if not may_edit(by, form.name):
        by.require("analyst")
    entity = _entity(database, explainer, field, value, of)
    name, awaits_approval = (form.name, False) if form.name else _new_blocklist(rules, by, entity)
    with database.reading() as turn:
        if name not in [one.name for one in entities.memberships(turn, entity)]:
            raise ConflictError("That list does not hold such values, or has been deleted.")
    if form.lift:
        listwork.lift(database, explainer.tokens, by, name, [entity.value], form.why)
    else:
        new = NewEntries.model_construct(values=[entity.value], why=form.why, until=form.until)
        listwork.add(database, explainer.tokens, by, name, new)
    return go_to("/rules" if awaits_approval else address_of(views.Entity(**entity._asdict(), entry=of)))


@api.get("/search")
def search(database: Db, explainer: Records, id: Id) -> list[Match]:
    """By a case's number, or the whole id of a transaction, card, merchant, device or the like."""
    with database.reading() as turn:
        return entities.search(turn, explainer, id)


@api.get("/cards/{card_id:path}")
def get_card(
    database: Db, explainer: Records, account: Client, card_id: InPath, before: Earlier = None
) -> EntityRecord:
    """With 50 of its payments. A card number stands for its token."""
    return _looked_up(database, explainer, account, _entity(database, explainer, "card_id", card_id), before)


@api.get("/entities/{field}")
def get_entity(
    database: Db, explainer: Records, account: Client, entity: Named, before: Earlier = None
) -> EntityRecord:
    """The same for `merchant_id`, or a feature such as `device_id`."""
    return _looked_up(database, explainer, account, entity, before)


def _looked_up(
    database: Database, explainer: CaseExplainer, by: Account, entity: Entity, before: int | None
) -> EntityRecord:
    with database.reading() as turn:
        record = entities.record_of(turn, explainer, entity, before)
    with database.writing() as turn:
        audit.record(turn, by.name, "looked up an entity", f"{entity.field}: {entity.value}")
    return record


def _new_blocklist(rules: RuleWork, by: Account, entity: Entity) -> tuple[str, bool]:
    """Its name, and whether a second person must approve before it declines."""
    name = f"blocked-{re.sub('[^a-z0-9]+', '-', entity.field)}"[:64]
    field = entity.field if entity.field in IDS else f"{FEATURES}.{entity.field}"
    rules.create_list(by, ListDefinition(name=name, field=field))
    outcome = rules.set_action(by, name, ListAction(then="decline", why="To block from an entity's page."))
    return name, outcome.proposal is not None
