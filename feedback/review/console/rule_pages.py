"""The pages of rules: all of them, the editor with its back-test, suggestions, versions and approvals."""

from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Form, Request, Response

from ....errors import InputError
from ...rules import versions
from ...rules.changes import UnconfirmedError
from .. import cases
from ..errors import status_of
from . import rule_views as views
from .guard import Analyst, User, admin, signed_in
from .parameters import Db, Earlier, Number
from .rendering import go_to, page
from .rule_requests import Approval, Edit, Name, Reasoned, Serial, Trial
from .rulework import Rules, RuleWork, currency_of, refusal

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


class Editor(Trial, Edit):
    """The editor's form, with the button that was pressed."""

    name: Name = ""
    is_new: bool = False
    do: Literal["test", "shadow", "live", "delete"] = "test"


@router.get("/rules")
def rules_page(
    request: Request, rules: Rules, version: Earlier = None, proposal: Earlier = None, saved: bool = False
) -> Response:
    outcome = views.Outcome(version=version, proposal=proposal) if saved else None
    return page(request, "rules", book=rules.rulebook(currency_of(request)), outcome=outcome)


@router.get("/rules/{name}")
def rule_page(request: Request, database: Db, rules: Rules, name: str) -> Response:
    """Decisions name rules and lists alike, so this leads to a list as well."""
    with database.reading() as turn:
        if name in {one.name for one in versions.definitions(turn)}:
            return go_to(f"/lists/{name}")
        current = versions.current(turn)
    rule = views.Rule.model_validate(current.rulebook.rule(name))
    return _editor(request, rules, Editor(**vars(rule), based_on=current.number))


@router.get("/rulebook/editor")
def new_rule_page(request: Request, rules: Rules, _: Analyst) -> Response:
    return _editor(request, rules, Editor(then="decline", is_new=True))


@router.post("/rulebook/editor")
def edit(request: Request, rules: Rules, by: Analyst, form: Annotated[Editor, Form()]) -> Response:
    try:
        if form.do == "test":
            backtest = rules.backtest(form.named(form.name or "draft"), form.days)
            return _editor(request, rules, form, backtest=backtest)
        if form.do == "delete":
            return after(rules.delete(by, form.name, form))
        form.mode = form.do
        return after(rules.save(by, form.named(form.name), form, as_new=form.is_new))
    except UnconfirmedError:
        raise
    except InputError as error:
        return _editor(request, rules, form, problem=error)


@router.post("/rulebook/suggestion")
def suggest(
    request: Request,
    database: Db,
    rules: Rules,
    _: Analyst,
    of: Annotated[Literal["latest", "surge", "selected"], Form()] = "latest",
    case: Annotated[tuple[Serial, ...], Form()] = (),
) -> Response:
    with database.reading() as turn:
        selected = [cases.get(turn, one).transaction_id for one in case]
    form, surge = Editor(then="decline", is_new=True), rules.surge
    try:
        found = rules.suggest({"selected": selected, "surge": surge.ids if surge else []}.get(of))
    except InputError as error:
        return _editor(request, rules, form, problem=error)
    if found.rule:
        form = Editor(**vars(found.rule), is_new=True, why=f"Suggested by Dubio from {found.cases} cases.")
    return _editor(request, rules, form, backtest=found.backtest, suggestion=found)


@router.get("/rulebook/versions")
def versions_page(request: Request, database: Db, rules: Rules, before: Earlier = None) -> Response:
    with database.reading() as turn:
        current = versions.current(turn).number
    return page(request, "versions", versions=rules.history(before), current=current)


@router.post("/rulebook/versions/{number}/restore")
def restore(rules: Rules, by: Analyst, number: Number, edit: Annotated[Edit, Form()]) -> Response:
    return after(rules.roll_back(by, number, edit))


@router.post("/rulebook/proposals/{proposal_id}/approve")
def approve(database: Db, by: Analyst, proposal_id: Number) -> Response:
    with database.writing() as turn:
        return after(views.Outcome(version=versions.approve(turn, by, proposal_id).number))


@router.post("/rulebook/proposals/{proposal_id}/reject")
def reject(database: Db, by: Analyst, proposal_id: Number, reason: Annotated[Reasoned, Form()]) -> Response:
    with database.writing() as turn:
        versions.reject(turn, by, proposal_id, reason.why)
    return go_to("/rules")


@router.post("/admin/approval", dependencies=[Depends(admin)])
def switch_approval(database: Db, by: User, approval: Annotated[Approval, Form()]) -> Response:
    with database.writing() as turn:
        versions.set_approval(turn, by, approval.needed)
    return go_to("/rules")


def after(outcome: views.Outcome) -> Response:
    """To the page that says what a change came to."""
    return go_to("/rules", saved=1, **vars(outcome))


def _editor(
    request: Request,
    rules: RuleWork,
    form: Editor,
    *,
    backtest: views.Backtest | None = None,
    suggestion: views.Suggestion | None = None,
    problem: InputError | None = None,
) -> Response:
    book = rules.rulebook(currency_of(request))
    return page(
        request,
        "rule",
        status_of(problem) if problem else 200,
        form=form,
        book=book,
        standing=next((one for one in book.rules if one.name == form.name and not form.is_new), None),
        names=rules.names(),
        backtest=backtest,
        suggestion=suggestion,
        problem=problem and refusal(problem),
    )
