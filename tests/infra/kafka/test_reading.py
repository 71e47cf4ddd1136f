from concurrent.futures import Future
from types import SimpleNamespace

import pytest
from confluent_kafka import OFFSET_INVALID, KafkaError, TopicPartition
from confluent_kafka.admin import ListOffsetsResultInfo

from dubio.errors import OutageError
from dubio.infra.kafka.reading import LATEST, list_offsets, require_lost


def test_only_an_offset_that_is_gone_counts_as_lost():
    def reset(why):
        return KafkaError(KafkaError._AUTO_OFFSET_RESET, why)

    require_lost(reset("fetch failed due to requested offset not available: Broker: Offset out of range"))
    with pytest.raises(OutageError, match="Not leader"):
        require_lost(reset("failed to query logical offset: Broker: Not leader for partition"))


def test_an_offset_that_a_lost_broker_never_told_is_an_outage_and_no_offset():
    """As librdkafka answered in a run of `make chaos`, just after a broker was killed."""
    places, answers = [TopicPartition("labels", number) for number in range(2)], [Future(), Future()]
    for answer, offset in zip(answers, (425, OFFSET_INVALID), strict=True):
        answer.set_result(ListOffsetsResultInfo(offset, -1, -1))
    admin = SimpleNamespace(list_offsets=lambda *_, **__: dict(zip(places, answers, strict=True)))
    with pytest.raises(OutageError, match="does not tell the offsets of labels"):
        list_offsets(admin, places, LATEST)
