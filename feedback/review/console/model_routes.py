"""The routes of the models, as pages and in the API."""

from typing import Annotated

from fastapi import APIRouter, Depends, Form, Request, Response
from fastapi.responses import HTMLResponse

from ..auth import audit
from ..auth.accounts import Account
from ..db.database import Database
from ..evidence.explanation import CaseExplainer
from . import model_views as views
from .api import api_router
from .guard import Analyst, AnalystClient, Client, User, signed_in
from .modelwork import Models, ModelWork
from .overview import overview
from .parameters import Db, Earlier, Records
from .rendering import go_to, page

pages, api = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False), api_router()

Asked = Annotated[views.ModelChange, Form()]


@pages.get("/models")
def models_page(
    request: Request,
    work: Models,
    before: Earlier = None,
    result: views.Result | None = None,
    revision: Earlier = None,
) -> Response:
    models = work.models(before)
    champion = work.model(models.champion) if models.champion else None
    told = result if revision == models.revision else None
    return page(request, "models", models=models, champion=champion, result=told)


@pages.get("/models/rollback")
def rollback_page(request: Request, work: Models) -> Response:
    return page(request, "model_rollback", models=work.models())


@pages.post("/models/rollback")
def roll_back(work: Models, by: Analyst, asked: Asked) -> Response:
    return _after(work.roll_back(by, asked))


@pages.post("/models/lift")
def lift(work: Models, by: Analyst, asked: Asked) -> Response:
    return _after(work.lift(by, asked))


@pages.get("/models/{version}")
def model_page(request: Request, work: Models, version: str) -> Response:
    return page(request, "model", model=work.model(version))


@pages.get("/models/{version}/trial")
def trial_page(request: Request, work: Models, version: str) -> Response:
    trial = work.trial(version)
    return page(request, "model_trial", trial=trial, model=work.model(version), models=work.models())


@pages.post("/models/{version}/promote")
def promote(work: Models, by: Analyst, version: str, asked: Annotated[views.Promotion, Form()]) -> Response:
    return _after(work.promote(by, version, asked))


@pages.post("/models/{version}/reject")
def reject(work: Models, by: Analyst, version: str, asked: Asked) -> Response:
    return _after(work.reject(by, version, asked))


@pages.get("/models/{version}/card")
def card(
    request: Request, database: Db, explainer: Records, work: Models, by: User, version: str
) -> Response:
    return _card(request, database, explainer, work, by, version)


@api.get("/models")
def list_models(work: Models, before: Earlier = None) -> views.Models:
    return work.models(before)


@api.post("/models/rollback")
def roll_model_back(work: Models, by: AnalystClient, asked: views.ModelChange) -> views.ModelOutcome:
    """Return to the `previous` model. No retrained one takes over until the hold is lifted."""
    return work.roll_back(by, asked)


@api.post("/models/lift")
def lift_hold(work: Models, by: AnalystClient, asked: views.ModelChange) -> views.ModelOutcome:
    """End a rollback's hold: the next winner of the gate serves by itself again."""
    return work.lift(by, asked)


@api.get("/models/{version}")
def get_model(work: Models, version: str) -> views.Model:
    return work.model(version)


@api.get("/models/{version}/trial")
def try_model(work: Models, version: str) -> views.ModelTrial:
    """It runs both models on the latest 20,000 payments. The result is kept for up to ten minutes."""
    return work.trial(version)


@api.post("/models/{version}/promote")
def promote_model(
    work: Models, by: AnalystClient, version: str, asked: views.Promotion
) -> views.ModelOutcome:
    """If a second approver is required, the first account to ask proposes it, and the second promotes it."""
    return work.promote(by, version, asked)


@api.post("/models/{version}/reject")
def reject_model(
    work: Models, by: AnalystClient, version: str, asked: views.ModelChange
) -> views.ModelOutcome:
    """Turn a proposed promotion down. Its author may withdraw it in this way."""
    return work.reject(by, version, asked)


@api.get("/models/{version}/card", response_class=HTMLResponse)
def export_model_card(
    request: Request, database: Db, explainer: Records, work: Models, by: Client, version: str
) -> Response:
    """One HTML file that needs no other."""
    return _card(request, database, explainer, work, by, version)


def _after(outcome: views.ModelOutcome) -> Response:
    return go_to("/models", result=outcome.result, revision=outcome.revision)


def _card(
    request: Request, database: Database, explainer: CaseExplainer, work: ModelWork, by: Account, version: str
) -> Response:
    model, policy = work.model(version), explainer.registry.policy()
    with database.reading() as turn:
        live, now = overview(turn, explainer) if model.state == "serving" else None, turn.now
    release = request.app.version
    file = page(request, "model_card", model=model, policy=policy, live=live, by=by, now=now, release=release)
    file.headers["Content-Disposition"] = f'attachment; filename="model-card-{model.version}.html"'
    with database.writing() as turn:
        audit.record(turn, by.name, "exported a model card", model.version)
    return file
