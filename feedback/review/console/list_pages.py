"""The pages of lists: all of them, and one list's entries."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response

from ....errors import InputError
from ....stream.redaction.tokens import Tokens
from ....stream.rules.definitions import ListDefinition
from ...rules import lists, status, versions
from ..db.database import Database
from ..errors import status_of
from . import export, listwork
from .guard import Analyst, ListEditor, User, may_edit, signed_in
from .parameters import Db, Earlier, Id, Records
from .rendering import go_to, page
from .rule_pages import after
from .rule_requests import Expiry, ListAction, NewEntries, NewList, Reasoned, Serial, Text
from .rulework import Rules, RuleWork, currency_of

router = APIRouter(prefix="/lists", dependencies=[Depends(signed_in)], include_in_schema=False)


class Addition(Reasoned):
    """The form for new entries, with one value to a line."""

    values: Text = ""
    until: Expiry = None


class Lifting(Reasoned):
    """The form for lifting the entries that are ticked."""

    revision: list[Serial] = []  # noqa: RUF012


@router.get("")
def lists_page(request: Request, database: Db, rules: Rules) -> Response:
    return _lists(request, database, rules)


@router.post("")
def create(
    request: Request, database: Db, rules: Rules, by: Analyst, new: Annotated[NewList, Form()]
) -> Response:
    try:
        rules.create_list(by, ListDefinition(name=new.name, field=new.field))
    except InputError as error:
        return _lists(request, database, rules, new, error)
    return go_to(f"/lists/{new.name}")


@router.get("/{name}")
def list_page(
    request: Request,
    database: Db,
    explainer: Records,
    rules: Rules,
    name: str,
    value: Id = "",
    before: Earlier = None,
    added: Earlier = None,
    lifted: Earlier = None,
) -> Response:
    return _list(request, database, explainer.tokens, rules, name, value, before, added=added, lifted=lifted)


@router.post("/{name}/entries")
def add(
    request: Request,
    database: Db,
    explainer: Records,
    rules: Rules,
    by: ListEditor,
    name: str,
    form: Annotated[Addition, Form()],
) -> Response:
    values = [line for line in form.values.splitlines() if line.strip()]
    new = NewEntries.model_construct(values=values, why=form.why, until=form.until)
    try:
        added = listwork.add(database, explainer.tokens, by, name, new)
    except InputError as error:
        return _list(request, database, explainer.tokens, rules, name, draft=form, problem=error)
    return go_to(f"/lists/{name}", added=added)


@router.post("/{name}/lift")
def lift(
    database: Db, explainer: Records, by: ListEditor, name: str, form: Annotated[Lifting, Form()]
) -> Response:
    with database.reading() as turn:
        values = listwork.values_at(turn, lists.get(turn, name), form.revision)
    lifted = listwork.lift(database, explainer.tokens, by, name, values, form.why)
    return go_to(f"/lists/{name}", lifted=lifted)


@router.post("/{name}/action")
def set_action(rules: Rules, by: Analyst, name: str, action: Annotated[ListAction, Form()]) -> Response:
    outcome = rules.set_action(by, name, action)
    return after(outcome) if outcome.proposal else go_to(f"/lists/{name}")


@router.post("/{name}/delete")
def delete(database: Db, by: Analyst, name: str) -> Response:
    with database.writing() as turn:
        lists.drop(turn, by, name)
    return go_to("/lists")


@router.get("/{name}/export")
def export_entries(database: Db, account: User, name: str) -> Response:
    return export.of_list(database, account, name)


def _lists(
    request: Request,
    database: Database,
    rules: RuleWork,
    draft: NewList | None = None,
    problem: InputError | None = None,
) -> Response:
    with database.reading() as turn:
        found = {
            "lists": [listwork.kept(turn, one, rules.performance) for one in lists.every(turn)],
            "currency": currency_of(request),
            "is_published": status.read(turn).is_fresh(turn.now),
        }
    return page(
        request, "lists", status_of(problem) if problem else 200, draft=draft, problem=problem, **found
    )


def _list(
    request: Request,
    database: Database,
    tokens: Tokens,
    rules: RuleWork,
    name: str,
    value: str = "",
    before: int | None = None,
    *,
    added: int | None = None,
    lifted: int | None = None,
    draft: Addition | None = None,
    problem: InputError | None = None,
) -> Response:
    with database.reading() as turn:
        stored = lists.get(turn, name)
        found = {
            "list": listwork.kept(turn, stored, rules.performance),
            "found": listwork.entries(turn, stored, tokens, value, before),
            "may_edit": may_edit(request.state.visitor.account, name),
            "version": versions.current(turn).number,
            "is_published": status.read(turn).is_fresh(turn.now),
        }
    state = {"value": value, "added": added, "lifted": lifted, "draft": draft, "problem": problem}
    return page(request, "list", status_of(problem) if problem else 200, **found, **state)
