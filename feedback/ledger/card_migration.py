"""Replacing card numbers in the ledger's rows: those of labels, and those that Dubio 0.1 scored."""

import logging

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...files import replacing
from ...infra import health
from ...stream.redaction.security_codes import is_secret, secret_values
from ...stream.redaction.tokens import Tokens
from .ledger import Ledger
from .segments import ROW_GROUP

_NAMES = ("merchant_id", "currency", "fraud_type", "resembled_type")

_log = logging.getLogger(__name__)


def tokenised(rows: pa.Table, tokens: Tokens) -> pa.Table:
    """The rows with card numbers and their plain hashes tokenised, and security codes removed.

    Returns the same table if it holds none of these.
    """
    for place, field in enumerate(rows.schema):
        if changes := _changes(field, rows[place], tokens):
            old, new = pa.array(changes, field.type), pa.array(changes.values(), field.type)
            found = pc.index_in(rows[place], old)
            rows = rows.set_column(place, field, pc.if_else(found.is_valid(), new.take(found), rows[place]))
    return rows


def _changes(field: pa.Field, column: pa.ChunkedArray, tokens: Tokens) -> dict[object, str | None]:
    is_feature, name = field.name.startswith("features."), field.name.removeprefix("features.")
    changes: dict[object, str | None] = {}
    if field.type == pa.string() and (is_feature or name in ("card_id", *_NAMES)):
        token = tokens.card if field.name == "card_id" else tokens.name
        changes = {old: new for old in pc.unique(column).to_pylist() if (new := token(old)) != old}
    if is_feature and secret_values(name):
        changes |= {old: None for old in pc.unique(column).to_pylist() if is_secret(name, str(old))}
    return changes


def replace_card_numbers(ledger: Ledger, tokens: Tokens) -> None:
    """Tokenise the ledger's files, once. Only the ledger's writer may call this.

    A file keeps its name, its mark and its rows' numbers.
    """
    if (done := ledger.folder / "has-tokens").exists():  # says that no card numbers are left
        return
    changed = 0
    for path in [part.path for table in (ledger.scored, ledger.labels) for part in table.parts()]:
        rows = pq.read_table(path)
        if (replaced := tokenised(rows, tokens)) is not rows:
            with replacing(path) as file:
                pq.write_table(replaced, file, ROW_GROUP)
            changed += 1
        health.alive("ledger")
    if changed:
        _log.info("Replaced card numbers in %d files of %s.", changed, ledger.folder)
    ledger.folder.mkdir(parents=True, exist_ok=True)
    done.touch()
