"""The JSON API of rules and lists."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query, Response

from ....stream.rules.definitions import ListDefinition
from ...rules import lists, versions
from . import export, listwork
from . import rule_requests as asked
from . import rule_views as views
from .api import PREFIX, REFUSALS
from .guard import AnalystClient, Client, ListEditorClient, admin_client, with_token
from .parameters import Db, Earlier, Id, Number, Records
from .rulework import Rules

_REFUSALS: dict[int | str, dict[str, Any]] = REFUSALS | {
    403: {"description": "The account's role does not allow it."},
    409: {"model": views.Refusal, "description": "Somebody else was first, or it needs `confirmed`."},
    422: {"model": views.Refusal, "description": "The rule has a mistake, or the request is invalid."},
}

router = APIRouter(prefix=PREFIX, dependencies=[Depends(with_token)], responses=_REFUSALS)


@router.get("/rules")
def list_rules(rules: Rules, explainer: Records) -> views.Rulebook:
    return rules.rulebook(explainer.currency())


@router.put("/rules/{name}")
def save_rule(rules: Rules, by: AnalystClient, name: str, edit: asked.RuleEdit) -> views.Outcome:
    """Add the rule, or replace the one of this name."""
    return rules.save(by, edit.named(name), edit)


@router.delete("/rules/{name}")
def delete_rule(
    rules: Rules, by: AnalystClient, name: str, edit: Annotated[asked.Edit, Query()]
) -> views.Outcome:
    return rules.delete(by, name, edit)


@router.get("/rulebook/names")
def list_names(rules: Rules) -> views.Names:
    return rules.names()


@router.post("/rulebook/backtest")
def backtest_rule(rules: Rules, _: AnalystClient, trial: asked.Trial) -> views.Backtest:
    return rules.backtest(trial.named(trial.name), trial.days)


@router.post("/rulebook/suggestion")
def suggest_rule(rules: Rules, _: AnalystClient, cases: asked.Cases | None = None) -> views.Suggestion:
    """Nothing is saved."""
    return rules.suggest(cases.transaction_ids if cases else None)


@router.get("/rulebook/versions")
def list_versions(rules: Rules, before: Earlier = None) -> list[views.Version]:
    """The latest 50 whose number is below `before`."""
    return rules.history(before)


@router.post("/rulebook/versions/{number}/restore")
def restore_version(
    rules: Rules, by: AnalystClient, number: Number, edit: asked.Edit | None = None
) -> views.Outcome:
    """Roll back, by a new version. The entries of lists stay as they are."""
    return rules.roll_back(by, number, edit or asked.Edit())


@router.post("/rulebook/proposals/{proposal_id}/approve")
def approve_change(database: Db, by: AnalystClient, proposal_id: Number) -> views.Outcome:
    with database.writing() as turn:
        return views.Outcome(version=versions.approve(turn, by, proposal_id).number)


@router.post("/rulebook/proposals/{proposal_id}/reject", status_code=204)
def reject_change(
    database: Db, by: AnalystClient, proposal_id: Number, reason: asked.Reasoned | None = None
) -> None:
    """Its author may withdraw it in this way."""
    with database.writing() as turn:
        versions.reject(turn, by, proposal_id, reason.why if reason else "")


@router.put("/admin/approval", dependencies=[Depends(admin_client)], status_code=204)
def set_second_approver(database: Db, by: Client, approval: asked.Approval) -> None:
    with database.writing() as turn:
        versions.set_approval(turn, by, approval.needed)


@router.get("/lists")
def list_lists(database: Db, rules: Rules) -> list[views.KeptList]:
    with database.reading() as turn:
        return [listwork.kept(turn, one, rules.performance) for one in lists.every(turn)]


@router.post("/lists", status_code=204)
def create_list(rules: Rules, by: AnalystClient, new: asked.NewList) -> None:
    rules.create_list(by, ListDefinition(name=new.name, field=new.field))


@router.delete("/lists/{name}", status_code=204)
def delete_list(database: Db, by: AnalystClient, name: str) -> None:
    """With its entries, which no rollback brings back."""
    with database.writing() as turn:
        lists.drop(turn, by, name)


@router.put("/lists/{name}/action")
def set_list_action(rules: Rules, by: AnalystClient, name: str, action: asked.ListAction) -> views.Outcome:
    return rules.set_action(by, name, action)


@router.get("/lists/{name}/entries")
def list_entries(
    database: Db, explainer: Records, name: str, value: Id = "", before: Earlier = None
) -> views.Entries:
    """50 to a page, or only the one of `value`."""
    with database.reading() as turn:
        return listwork.entries(turn, lists.get(turn, name), explainer.tokens, value, before)


@router.post("/lists/{name}/entries")
def add_entries(
    database: Db, explainer: Records, by: ListEditorClient, name: str, new: asked.NewEntries
) -> views.Count:
    return views.Count(entries=listwork.add(database, explainer.tokens, by, name, new))


@router.post("/lists/{name}/lift")
def lift_entries(
    database: Db, explainer: Records, by: ListEditorClient, name: str, gone: asked.Values
) -> views.Count:
    """Values that are not on the list are not counted."""
    return views.Count(entries=listwork.lift(database, explainer.tokens, by, name, gone.values, gone.why))


@router.get("/lists/{name}/export", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_list(database: Db, account: Client, name: str) -> Response:
    return export.of_list(database, account, name)
