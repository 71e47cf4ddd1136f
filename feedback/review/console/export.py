"""Streamed CSV exports of cases, payments, lists and the audit trail."""

import codecs
import io
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain
from typing import Any

import pyarrow as pa
from fastapi.responses import StreamingResponse

from ....clock import DAY
from ....errors import InputError
from ....stream.redaction.escaping import write_csv
from ...rules.list_export import as_csv
from .. import cases
from ..auth import audit
from ..auth.accounts import Account
from ..db.database import Database
from ..db.tables import cases as table
from ..evidence.explanation import CaseExplainer
from . import views
from .listings import case_views

AT_ONCE = 2000

_Row = dict[str, Any]
_LEFT_OUT = "claimed_by", "claimed_until", "verdict", "is_sent", "label"
_CASE = [name for name in views.Case.model_fields if name not in _LEFT_OUT]
_VERDICT = [name for name in views.Verdict.model_fields if name not in ("id", "case_id")]
_CASE_COLUMNS = [*_CASE, *(f"verdict_{name}" for name in _VERDICT), "label_is_fraud", "label_source"]


def of_cases(
    database: Database, explainer: CaseExplainer, account: Account, first: date | None, last: date | None
) -> StreamingResponse:
    """Export the cases that were opened on these UTC days, both included."""
    if first and last and first > last:
        raise InputError(f"The first day, {first}, is after the last, {last}. Swap them.")
    since, until = ((day - date(1970, 1, 1)).days * DAY for day in (first or date.min, last or date.max))
    in_time = table.c.opened_at.between(since, until + DAY - 1)

    def batches(after: int = 0) -> Iterator[list[_Row]]:
        while True:
            with database.reading() as turn:
                query = cases.selection(turn).where(in_time, table.c.id > after).order_by(table.c.id)
                if not (found := case_views(turn, explainer, cases.fetch(turn, query.limit(AT_ONCE)))):
                    return
            yield list(map(_flat, found))
            after = found[-1].id

    _note(database, account, f"cases from {first or 'the first'} to {last or 'the last'}")
    return _download("cases", _CASE_COLUMNS, batches())


def of_audit(database: Database, account: Account) -> StreamingResponse:
    def batches(before: int | None = None) -> Iterator[list[_Row]]:
        while True:
            with database.reading() as turn:
                if not (found := audit.latest(turn, AT_ONCE, before=before)):
                    return
            yield [views.AuditEntry.model_validate(entry).model_dump(mode="json") for entry in found]
            before = found[-1].id

    _note(database, account, "the audit trail")
    return _download("audit", list(views.AuditEntry.model_fields), batches())


def of_payment(database: Database, account: Account, dossier: views.Dossier) -> StreamingResponse:
    assert dossier.payment
    row = dossier.payment.model_dump(
        mode="json", exclude={"case", "label", "labels", "passes", "reason_codes"}
    )
    row |= {
        "recomputed_probability": dossier.recomputed and dossier.recomputed.fraud_probability,
        "why": dossier.why,
        "other_hits": " ".join(dossier.other_hits),
        "reason_codes": " ".join(one.code for one in dossier.reason_codes),
    }
    case = _flat(dossier.case) if dossier.case else {}
    settlement = [name for name in _CASE_COLUMNS if name.startswith(("settled_", "outcome", "verdict_"))]
    row |= {"case_id": case.get("id")} | {name: case.get(name) for name in settlement}
    row["passes"] = dossier.payment.passes
    row |= _flat_label(dossier.payment.label)
    with database.writing() as turn:
        audit.record_lookup(turn, account.name, dossier.payment.transaction_id, "exported")
    return _download(f"payment-{dossier.payment.entry}", list(row), [[row]])


def of_list(database: Database, account: Account, name: str) -> StreamingResponse:
    return _attachment(name, as_csv(database, account, name))


def _flat(case: views.Case) -> _Row:
    row = case.model_dump(mode="json")
    verdict = row["verdict"] or {}
    said = {f"verdict_{name}": verdict.get(name) for name in _VERDICT}
    return {name: row[name] for name in _CASE} | said | _flat_label(case.label)


def _flat_label(label: views.Label | None) -> _Row:
    return {"label_is_fraud": label and label.is_fraud, "label_source": label and label.source}


def _note(database: Database, account: Account, what: str) -> None:
    with database.writing() as turn:
        audit.record(turn, account.name, "exported", what)


def _download(name: str, columns: Sequence[str], batches: Iterable[list[_Row]]) -> StreamingResponse:
    def csv(rows: list[_Row]) -> bytes:
        part = pa.table({column: [row[column] for row in rows] for column in columns})
        write_csv(part, text := io.BytesIO(), header=not rows)
        return text.getvalue()

    # Without the mark, Excel does not take the file for UTF-8.
    return _attachment(name, chain([codecs.BOM_UTF8, csv([])], map(csv, batches)))


def _attachment(name: str, content: Iterable[bytes]) -> StreamingResponse:
    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingResponse(content, media_type="text/csv", headers=headers)
