"""The routes of the models, as pages and in the API."""

from fastapi import APIRouter, Depends

from .api import api_router
from .guard import signed_in

pages, api = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False), api_router()
