"""The read-only pages: the search, one transaction, and exports."""

from fastapi import APIRouter, Depends, Request, Response

from ..auth import audit
from ..errors import MissingError
from . import dossier, export
from .guard import User, signed_in
from .parameters import Day, Db, Id, Number, Records
from .rendering import go_to, page

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


@router.get("/lookup")
def look_up(request: Request, database: Db, explainer: Records, id: Id = "") -> Response:
    if not id:
        return page(request, "lookup", typed="", problem=None)
    try:
        with database.reading() as turn:
            case, payment = dossier.locate(turn, explainer, id)
    except MissingError as error:
        return page(request, "lookup", 404, typed=id, problem=error)
    return go_to(f"/payments/{payment.entry}" if payment else f"/cases/{case and case.id}")


@router.get("/payments/{entry}")
def payment_page(
    request: Request, database: Db, explainer: Records, account: User, entry: Number
) -> Response:
    with database.reading() as turn:
        found = dossier.of_entry(turn, explainer, entry)
    with database.writing() as turn:
        audit.record(turn, account.name, "looked up", f"entry {entry} of the ledger")
    return page(request, "payment", dossier=found)


@router.get("/payments/{entry}/export")
def export_payment(database: Db, explainer: Records, account: User, entry: Number) -> Response:
    with database.reading() as turn:
        found = dossier.of_entry(turn, explainer, entry)
    return export.of_payment(database, account, found)


@router.get("/export")
def export_cases(database: Db, account: User, first: Day = None, last: Day = None) -> Response:
    return export.of_cases(database, account, first, last)
