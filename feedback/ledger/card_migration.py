"""Replacing card numbers in the ledger's rows: those of labels, and those that Dubio 0.1 scored."""

import logging
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from ...files import write_whole
from ...infra import health
from ...stream.redaction.security_codes import is_secret, secret_values
from ...stream.redaction.tokens import Tokens
from .ledger import Ledger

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

    Rows keep their entries.
    """
    if not ledger.folder or (done := ledger.folder / "has-tokens").exists():  # no card numbers are left
        return
    changed = 0
    for table in (ledger.scored, ledger.labels):
        for part in table.parts():
            changed += table.rewrite(part, partial(tokenised, tokens=tokens))
            health.alive("ledger")
    ledger.vacuum(at_once=True)  # an interrupted run may have changed others
    if changed:
        _log.info("Replaced card numbers in %d files of %s.", changed, ledger.folder)
    write_whole(done, b"")
