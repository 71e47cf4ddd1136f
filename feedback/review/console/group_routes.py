"""Groups of cases, and one verdict on a selection, as pages and in the API."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Query, Request, Response
from pydantic import Field

from ....errors import InputError
from .. import cases, queue, verdicts
from ..auth.accounts import Account
from ..db.database import Database
from ..groups import PATTERNS
from ..verdicts import Verdict
from . import entities, views
from .api import api_router
from .groupwork import Groups
from .guard import Client, User, may_edit, signed_in
from .listings import case_views
from .parameters import LARGEST, Db, Id, Judgement, Records
from .rendering import go_to, page
from .rule_requests import Serial

pages, api = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False), api_router()

Number = Annotated[int, Query(ge=0, le=LARGEST)]


class Selection(Judgement):
    """One verdict on several cases."""

    case_ids: list[Serial] = Field(default=[], max_length=queue.MOST_AT_ONCE)


class Refused(views.View):
    """A case that was left as it was."""

    case_id: int
    detail: str


class Verdicts(views.View):
    """What came of one verdict on several cases."""

    given: list[views.Verdict]
    refused: list[Refused]


@pages.get("/groups")
def groups_page(request: Request, database: Db, groups: Groups) -> Response:
    with database.reading() as turn:
        found, open_cases = groups.now(turn), queue.pulse(turn).open_cases
    return page(request, "groups", groups=found, open_cases=open_cases)


@pages.get("/group")
def group_page(
    request: Request,
    database: Db,
    explainer: Records,
    groups: Groups,
    field: Id,
    of: Number,
    first: Number = 0,
    last: Number = 0,
    left: Number = 0,
) -> Response:
    """The open cases that share this field with the case `of`, after the verdicts `first` to `last`."""
    with database.reading() as turn:
        members = groups.members(turn, link := groups.link_of(turn, of, field))
        payment = explainer.archive.payments([name := cases.get(turn, of).transaction_id]).get(name)
        state = {
            "shared": views.Entity(**link._asdict(), entry=payment.entry if payment else None),
            "cases": case_views(turn, explainer, cases.numbered(turn, members[: queue.MOST_AT_ONCE])),
            "settled": case_views(turn, explainer, verdicts.cases_between(turn, first, last)),
            "lists": None if field in PATTERNS else entities.memberships(turn, link),
            "fraud_types": verdicts.recent_fraud_types(turn),
        }
    return page(request, "group", count=len(members), left=left, of=of, may_edit=may_edit, **state)


@pages.post("/verdicts")
def settle_selection(
    database: Db, account: User, selection: Annotated[Selection, Form()], field: Id, of: Number
) -> Response:
    given, refused = _give(database, account, selection)
    ids = {verdict.id for verdict in given} or {0}
    # A verdict that stood already keeps its id, and others' verdicts may lie between it and the new ones.
    first = max(one for one in ids if one - 1 not in ids)
    return go_to("/group", field=field, of=of, first=first, last=max(ids), left=len(refused))


@api.get("/groups")
def list_groups(database: Db, groups: Groups) -> list[views.Group]:
    """The 200 largest, among the newest 10,000 open cases. A case may be in several."""
    with database.reading() as turn:
        return groups.now(turn)


@api.post("/verdicts")
def give_verdicts(database: Db, account: Client, selection: Selection) -> Verdicts:
    """A case that has a verdict, or whose card somebody else holds, is left as it is."""
    given, refused = _give(database, account, selection)
    reasons = [{"case_id": case_id, "detail": detail} for case_id, detail in refused.items()]
    return Verdicts.model_validate({"given": given, "refused": reasons})


def _give(database: Database, by: Account, chosen: Selection) -> tuple[list[Verdict], dict[int, str]]:
    if not chosen.case_ids:
        raise InputError("Choose at least one case.")
    with database.writing() as turn:
        return verdicts.give_all(turn, by, chosen.case_ids, chosen.is_fraud, chosen.fraud_type, chosen.note)
