"""The read-only pages: one payment, and exports."""

from fastapi import APIRouter, Depends, Request, Response

from ..auth import audit
from . import dossier, export
from .guard import User, signed_in
from .parameters import Day, Db, Number, Records
from .rendering import page

router = APIRouter(dependencies=[Depends(signed_in)], include_in_schema=False)


@router.get("/payments/{entry}")
def payment_page(
    request: Request, database: Db, explainer: Records, account: User, entry: Number
) -> Response:
    with database.reading() as turn:
        found = dossier.of_entry(turn, explainer, entry)
    assert found.payment
    with database.writing() as turn:
        audit.record_lookup(turn, account.name, found.payment.transaction_id)
    return page(request, "payment", dossier=found)


@router.get("/payments/{entry}/export")
def export_payment(database: Db, explainer: Records, account: User, entry: Number) -> Response:
    with database.reading() as turn:
        found = dossier.of_entry(turn, explainer, entry)
    return export.of_payment(database, account, found)


@router.get("/export")
def export_cases(
    database: Db, explainer: Records, account: User, first: Day = None, last: Day = None
) -> Response:
    return export.of_cases(database, explainer, account, first, last)
