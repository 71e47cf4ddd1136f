"""The routes of the overview, as a page and in the API."""

from fastapi import APIRouter, Depends, Request, Response

from . import overview_views as views
from .api import api_router
from .guard import signed_in
from .overview import overview
from .parameters import Db, Records
from .rendering import page

pages, api = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False), api_router()


@pages.get("/overview")
def overview_page(request: Request, database: Db, explainer: Records) -> Response:
    with database.reading() as turn:
        found = overview(turn, explainer)
    return page(request, "overview", overview=found)


@api.get("/overview")
def get_overview(database: Db, explainer: Records) -> views.Overview:
    with database.reading() as turn:
        return overview(turn, explainer)
