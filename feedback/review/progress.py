"""The Kafka offsets that are stored in the database, and detecting that the database has been set back."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from confluent_kafka import OFFSET_INVALID
from sqlalchemy import delete, insert, select, update

from ...errors import OutageError
from ...infra.kafka.cursor import Position
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from .db.database import Database, Turn
from .db.tables import desk, positions


class Progress:
    """The case consumer's database transactions, with its stored offsets and a check for lost writes.

    Each write leaves a new `revision`, which the next transaction expects. A restore or a failover to a
    replica that was behind shows in no other way: the pool simply reconnects.
    """

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._topics = {topic.named(settings): topic.value for topic in Topic}
        with database.reading() as turn:
            self._revision = turn.sql.scalar(select(desk.c.revision))

    @contextmanager
    def reading(self) -> Iterator[Turn]:
        with self._database.reading() as turn:
            self._require_current(turn)
            yield turn

    @contextmanager
    def writing(self) -> Iterator[Turn]:
        revision = secrets.randbits(63)
        with self._database.writing() as turn:
            self._require_current(turn)
            turn.sql.execute(update(desk).values(revision=revision))
            yield turn
        self._revision = revision

    def position(self, name: str) -> Position | None:
        topic = self._topics[name]
        with self.reading() as turn:
            rows = turn.sql.execute(select(positions).where(positions.c.topic == topic)).all()
        # Earlier releases could store that while a broker was away. Such a partition is read anew.
        offsets = {row.partition: row.next_offset for row in rows if row.next_offset != OFFSET_INVALID}
        return Position(rows[0].topic_id, offsets) if rows else None

    def store(self, turn: Turn, reached: Mapping[str, Position]) -> None:
        for name, (topic_id, offsets) in reached.items():
            topic = self._topics[name]
            turn.sql.execute(delete(positions).where(positions.c.topic == topic))
            if rows := [(topic, partition, topic_id, offset) for partition, offset in offsets.items()]:
                turn.sql.execute(insert(positions).values(rows))

    def _require_current(self, turn: Turn) -> None:
        if turn.sql.scalar(select(desk.c.revision)) != self._revision:
            raise OutageError(f"The database {self._database.name} has been set back, as by a restore.")
