"""From the outbox to Kafka, exactly once.

A crash between Kafka's commit and the deletion of the rows would send them again. So the Kafka transaction
also records the last row, as an offset of the relay's group, and each start deletes the rows up to that.
"""

from collections.abc import Sequence
from contextlib import closing
from hashlib import sha256
from typing import Any

from confluent_kafka import TopicPartition
from sqlalchemy import Row, delete, select

from ...errors import OutageError
from ...infra import kafka
from ...infra.settings import Settings
from ...infra.topics import Topic
from ...stream.records import Record
from ...stream.sink import Sink
from .. import metrics
from .database import Database
from .reviews import decision_in
from .tables import outbox

GROUP = "dubio-relay"
AT_ONCE = 500


class Relay:
    """After any error, only a new one knows what has been sent."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._database, self._topic = database, Topic.LABELS.named(settings)
        # First, for this fences any earlier relay: only then is the place final.
        self._sink = Sink(settings, "relay")
        place, self._group = _place(settings)
        with database.reading() as turn:
            last = turn.sql.execute(select(outbox).where(outbox.c.id == place.offset)).first()
        # In a new database, the same id is another row.
        if last and _digest(last) == place.metadata:
            self._forget(last.id)

    def send(self) -> int:
        """Send some of what waits, and return how many records that were."""
        with self._database.reading() as turn:
            rows: Sequence[Row[Any]] = turn.sql.execute(
                select(outbox).order_by(outbox.c.id).limit(AT_ONCE)
            ).all()
        if rows:
            records = [Record(Topic(row.topic), row.key, row.value, row.headers) for row in rows]
            place = TopicPartition(self._topic, 0, rows[-1].id, _digest(rows[-1]))
            if self._sink.commit(records, [place], self._group):
                for record in records:
                    if record.topic in (Topic.APPROVED, Topic.DECLINED):
                        metrics.FINAL_DECISIONS.labels(decision_in(record.value or b"").decided_by).inc()
                self._forget(place.offset)
            elif self._sink.trouble:
                raise OutageError(self._sink.trouble)
        return len(rows)

    def _forget(self, last: int) -> None:
        with self._database.writing() as turn:
            turn.sql.execute(delete(outbox).where(outbox.c.id <= last))


def has_sent(settings: Settings) -> bool:
    """Whether Kafka remembers a relay, of whatever database."""
    return _place(settings)[0].offset >= 0


def _place(settings: Settings) -> tuple[TopicPartition, object]:
    with closing(kafka.consumer(settings, GROUP)) as group:
        (place,) = kafka.committed(group, [TopicPartition(Topic.LABELS.named(settings), 0)])
        return place, group.consumer_group_metadata()


def _digest(row: Row[Any]) -> str:
    return sha256(b"%d %b" % (row.at, row.value or b"")).hexdigest()
