"""The console's FastAPI application: its routers, and how each kind of failure is answered."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from importlib.metadata import version
from threading import Lock
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from sqlalchemy import select
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from ....errors import InputError, ServiceError
from ....infra.sign_in import PASSWORDS_ONLY, SignInSettings
from ..auth.oidc import Provider
from ..db.database import Database, cause
from ..db.tables import desk
from ..errors import status_of
from ..evidence.explanation import CaseExplainer
from . import (
    administration,
    api,
    casework,
    entity_routes,
    group_routes,
    inquiries,
    list_pages,
    model_routes,
    oversight,
    profile,
    rule_api,
    rule_pages,
    signin,
)
from .guard import SignedOutError
from .rendering import HEADERS, go_to, page
from .repeats import RepeatError, refuse_repeat, remember_answer
from .returning import page_of
from .rulework import RuleWork, currency_of, refusal

LARGEST_REQUEST = 64 * 1024

_log = logging.getLogger(__name__)


class _Application(FastAPI):
    _describing = Lock()

    def openapi(self) -> dict[str, Any]:
        """The first requests all ask for it. It parses source, which Python 3.11 cannot do in two threads."""
        with self._describing:
            return super().openapi()


def console(
    database: Database,
    explainer: CaseExplainer,
    rulework: RuleWork,
    url: str,
    sign_in: SignInSettings = PASSWORDS_ONLY,
) -> FastAPI:
    """Build the application. `url` is where people reach it."""
    app = _Application(
        title="Dubio",
        version=version("dubio"),
        openapi_url=None,  # it is served to those who have signed in
        max_body_size=LARGEST_REQUEST,
        telemetry={
            "tracing": False,
            "metrics": False,
            "logs": False,
            "operation_spans": False,
            "auto_configure": False,
        },
        generate_unique_id_function=lambda route: route.name,
        dependencies=[Depends(refuse_repeat)],
        exception_handlers={
            RepeatError: _repeated,
            SignedOutError: _signed_out,
            InputError: _refused,
            RequestValidationError: _invalid,
            HTTPException: _http_error,
            OperationalError: _database_away,
            ServiceError: _server_away,
        },
    )
    app.state.database, app.state.explainer, app.state.url = database, explainer, url.rstrip("/")
    app.state.rulework, app.state.sign_in = rulework, sign_in
    app.state.provider = Provider(sign_in) if sign_in.issuer else None
    for part in (signin, casework, inquiries, rule_pages, list_pages, profile, administration, api, rule_api):
        app.include_router(part.router)
    for routes in (entity_routes, group_routes, model_routes, oversight):
        app.include_router(routes.pages)
        app.include_router(routes.api)

    @app.get("/health", include_in_schema=False)
    def health() -> dict[str, str]:
        with database.reading() as turn:
            turn.sql.execute(select(desk))
        return {"status": "ok"}

    app.middleware("http")(remember_answer)

    @app.middleware("http")
    async def with_headers(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        response = await answer(request)
        response.headers.update(HEADERS)
        return response

    return app


async def _repeated(_: Request, error: RepeatError) -> Response:
    return error.answer


async def _signed_out(request: Request, _: SignedOutError) -> Response:
    if request.method == "GET":
        return go_to("/login", then=None if (then := page_of(request)) == "/" else then)
    if request.url.path == "/logout":
        return go_to("/login", then="/")
    return go_to("/login", then=page_of(request), unsaved=1)


async def _refused(request: Request, error: InputError) -> Response:
    status, told = status_of(error), refusal(error)
    if request.url.path.startswith(api.PREFIX):
        return JSONResponse(told.model_dump(mode="json", exclude_defaults=True), status)
    if told.backtests:
        sent, currency = await request.form(), await run_in_threadpool(currency_of, request)
        return page(request, "confirmation", status, backtests=told.backtests, sent=sent, currency=currency)
    return _problem(request, status, told.detail)


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    # FastAPI's own answer repeats the input, which may be a password or a card number.
    faults = [{key: fault[key] for key in ("loc", "msg", "type")} for fault in error.errors()]
    if request.url.path.startswith(api.PREFIX):
        return JSONResponse({"detail": faults}, 422)
    return _problem(request, 422, " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in faults))


async def _http_error(request: Request, error: HTTPException) -> Response:
    return _problem(request, error.status_code, error.detail, error.headers)


async def _database_away(request: Request, error: OperationalError) -> Response:
    _log.warning("The database does not answer: %s", cause(error))
    return _problem(request, 503, "The database does not answer. Try again in a moment.")


async def _server_away(request: Request, error: ServiceError) -> Response:
    return _problem(request, 503, str(error))


def _problem(
    request: Request, status: int, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    if request.url.path.startswith((api.PREFIX, "/health")):
        return JSONResponse({"detail": detail}, status, headers)
    form_page = None if request.method == "GET" else page_of(request)
    return page(request, "problem", status, problem=detail, form_page=form_page, is_certain=status < 500)
