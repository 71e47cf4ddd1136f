from contextlib import closing

from confluent_kafka import OFFSET_INVALID

from dubio.feedback.review.db.database import Database
from dubio.feedback.review.progress import Progress
from dubio.infra.kafka.cursor import Position
from dubio.infra.settings import Settings


def test_a_partition_whose_stored_offset_is_invalid_is_read_from_its_beginning(tmp_path):
    with closing(Database(settings := Settings(home=tmp_path))) as database:
        progress = Progress(settings, database)
        with progress.writing() as turn:
            progress.store(turn, {"labels": Position("id", {0: OFFSET_INVALID, 1: 425})})
        assert progress.position("labels") == Position("id", {1: 425})
