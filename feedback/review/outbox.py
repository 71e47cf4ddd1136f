"""Records that wait for Kafka, written in the same transaction as what they tell of."""

from collections.abc import Iterable

from sqlalchemy import insert, select

from ...stream.records import Record
from .database import Turn
from .tables import outbox


def post(turn: Turn, records: Iterable[Record]) -> None:
    if rows := [record._asdict() | {"topic": record.topic.value, "at": turn.now} for record in records]:
        turn.sql.execute(insert(outbox), rows)


def waiting_since(turn: Turn) -> int | None:
    since: int | None = turn.sql.scalar(select(outbox.c.at).order_by(outbox.c.id).limit(1))
    return since
