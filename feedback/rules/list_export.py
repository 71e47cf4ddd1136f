"""A list's entries as CSV for a spreadsheet."""

import codecs
import io
from collections.abc import Iterator, Sequence

import pyarrow as pa

from ...stream.batches import TIME
from ...stream.redaction.escaping import write_csv
from ..review.auth import audit
from ..review.auth.accounts import Account
from ..review.db.database import Database
from . import lists

_COLUMNS = pa.schema(dict.fromkeys(["value", "author", "why"], pa.string()) | {"at": TIME, "until": TIME})


def as_csv(database: Database, by: Account, name: str) -> Iterator[bytes]:
    """In parts, the newest entries first. The export goes into the audit trail at once."""
    with database.writing() as turn:
        stored = lists.get(turn, name)
        audit.record(turn, by.name, "exported", f"the list {name}")

    def parts(before: int | None = None) -> Iterator[bytes]:
        yield codecs.BOM_UTF8 + _csv([])  # without the mark, Excel does not take the file for UTF-8
        while True:
            with database.reading() as turn:
                if not (found := lists.entries(turn, stored, lists.AT_ONCE, before=before)):
                    return
            yield _csv(found)
            before = found[-1].revision

    return parts()


def _csv(entries: Sequence[lists.Entry]) -> bytes:
    write_csv(
        pa.Table.from_pylist(list(map(vars, entries)), _COLUMNS), text := io.BytesIO(), header=not entries
    )
    return text.getvalue()
