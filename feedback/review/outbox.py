"""The transactional outbox: records for Kafka, written in the same transaction as the change they report."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Row, delete, insert, select

from ...infra.kafka.topics import Topic
from ...infra.records import Record
from .db.database import Turn
from .db.tables import outbox


def post(turn: Turn, records: Iterable[Record]) -> None:
    if rows := [record._asdict() | {"topic": record.topic.value, "at": turn.now} for record in records]:
        turn.sql.execute(insert(outbox), rows)


def waiting(turn: Turn, *topics: Topic, most: int | None = None) -> Sequence[Row[Any]]:
    """The unsent records for these topics, the oldest first."""
    query = select(outbox).where(outbox.c.topic.in_([topic.value for topic in topics]))
    return turn.sql.execute(query.order_by(outbox.c.id).limit(most)).all()


def remove(turn: Turn, ids: Sequence[int]) -> None:
    turn.sql.execute(delete(outbox).where(outbox.c.id.in_(ids)))


def waiting_since(turn: Turn) -> int | None:
    since: int | None = turn.sql.scalar(select(outbox.c.at).order_by(outbox.c.id).limit(1))
    return since
