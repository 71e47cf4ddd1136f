"""Replacing the card numbers, and their plain hashes, that Dubio 0.1 left in the database."""

import logging
from typing import Any

from sqlalchemy import Row, delete, select, update

from ....infra import health
from ....infra.kafka.topics import Topic
from ....stream.redaction.records import Redaction
from ..cases import AT_ONCE, lot_of, searchable
from ..messages import redacted
from .database import Database, Turn
from .tables import cases, claims, desk, outbox

_log = logging.getLogger(__name__)


def replace_card_numbers(database: Database, redaction: Redaction) -> None:
    """Tokenise the cases and the outbox, once, in short transactions.

    The rows that the relay has already sent must be out of the outbox by then.
    """
    with database.reading() as turn:
        if turn.sql.scalar(select(desk.c.has_tokens)):
            return
    last, changed = 0, 0
    while True:
        with database.writing() as turn:
            batch = select(cases).where(cases.c.id > last).order_by(cases.c.id).limit(AT_ONCE)
            if not (rows := turn.sql.execute(batch).all()):
                changed += sum(
                    _record(turn, row, redaction) for row in turn.sql.execute(select(outbox)).all()
                )
                break
            changed += sum(_case(turn, row, redaction) for row in rows)
        last = rows[-1].id
        health.alive("cases")
    if last or changed:  # an interrupted run may have changed the others
        database.vacuum()
        _log.info("Replaced card numbers in %d rows of %s.", changed, database.name)
    with database.writing() as turn:
        turn.sql.execute(update(desk).values(has_tokens=True))


def _case(turn: Turn, row: Row[Any], redaction: Redaction) -> bool:
    tokens, (key, message) = redaction.tokens, redacted(row.key, row.message, redaction)
    card, merchant = tokens.card(row.card_id), tokens.name(row.merchant_id)
    fields = {
        "card_id": card,
        "merchant_id": merchant,
        "currency": tokens.name(row.currency),
        "lot": (lot := lot_of(card, row.transaction_id)),
        "searchable": searchable(row.transaction_id, card, merchant),
        "key": key,
        "message": message,
    }
    if all(getattr(row, name) == value for name, value in fields.items()):
        return False
    turn.sql.execute(update(cases).where(cases.c.id == row.id).values(fields))
    if lot != row.lot:
        # A card that was held under two names by two people stays with the first.
        if not turn.sql.scalar(select(claims.c.lot).where(claims.c.lot == lot)):
            turn.sql.execute(update(claims).where(claims.c.lot == row.lot).values(lot=lot))
        turn.sql.execute(delete(claims).where(claims.c.lot == row.lot))
    return True


def _record(turn: Turn, row: Row[Any], redaction: Redaction) -> bool:
    if row.topic in (Topic.APPROVED, Topic.DECLINED):
        key, value = redacted(row.key, row.value, redaction)
    elif row.topic == Topic.DEAD_LETTERS:
        key = row.key and redaction.key(row.key, row.headers.get("transaction_id"))
        value = row.value and redaction.value(row.value)
    else:
        return False
    turn.sql.execute(update(outbox).where(outbox.c.id == row.id).values(key=key, value=value))
    return (key, value) != (row.key, row.value)
