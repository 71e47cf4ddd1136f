"""Looking up the offsets at which topics begin and end, and those of a given time."""

from concurrent.futures import wait

from confluent_kafka import TopicPartition
from confluent_kafka.admin import ListOffsetsResultInfo, OffsetSpec  # type: ignore[attr-defined]

from ...errors import OutageError
from ..settings import Settings
from . import clients
from .cursor import Position
from .topic_watch import TopicWatch

_EARLIEST, _LATEST = OffsetSpec.earliest(), OffsetSpec.latest()  # type: ignore[no-untyped-call]


class Bounds:
    """Offset lookups for some topics.

    Like a `Cursor`, it raises `TopicChangedError` when a topic grows or is recreated.
    """

    def __init__(self, settings: Settings, *topics: str) -> None:
        self.watch, self._admin = TopicWatch(settings, *topics), clients.admin(settings)

    def ends(self) -> dict[str, Position]:
        """The positions after all records, also those of transactions that are still open."""
        return self._positions(self._list(_LATEST))

    def at(self, time: int) -> dict[str, Position]:
        """The positions of the first records that Kafka received at this time or later."""
        ends = self._list(_LATEST)
        return self._positions(ends | self._first_from(time))

    def complete_from(self, now: int) -> int:
        """A time from which retention has removed nothing."""
        if not (cut := [place for place, first in self._list(_EARLIEST).items() if first.offset > 0]):
            return 0
        oldest = self._first_from(0)
        return max(oldest[place].timestamp if place in oldest else now for place in cut)

    def _first_from(self, time: int) -> dict[TopicPartition, ListOffsetsResultInfo]:
        found = self._list(OffsetSpec.for_timestamp(time))
        return {place: first for place, first in found.items() if first.offset >= 0}

    def _list(self, which: OffsetSpec) -> dict[TopicPartition, ListOffsetsResultInfo]:
        places = [TopicPartition(one.topic, one.partition) for one in self.watch.partitions()]
        answers = self._admin.list_offsets(dict.fromkeys(places, which), request_timeout=clients.PATIENCE)
        if wait(answers.values(), 2 * clients.PATIENCE).not_done:
            raise OutageError(f"Kafka does not tell the offsets of {places[0].topic}.")
        self.watch.confirm()
        return {place: answer.result() for place, answer in answers.items()}

    def _positions(self, found: dict[TopicPartition, ListOffsetsResultInfo]) -> dict[str, Position]:
        return {
            name: Position(
                layout.id, {p.partition: one.offset for p, one in found.items() if p.topic == name}
            )
            for name, layout in self.watch.layouts.items()
        }
