import pytest
from confluent_kafka import KafkaError

from dubio.errors import OutageError
from dubio.infra.kafka.reading import require_lost


def test_only_an_offset_that_is_gone_counts_as_lost():
    def reset(why):
        return KafkaError(KafkaError._AUTO_OFFSET_RESET, why)

    require_lost(reset("fetch failed due to requested offset not available: Broker: Offset out of range"))
    with pytest.raises(OutageError, match="Not leader"):
        require_lost(reset("failed to query logical offset: Broker: Not leader for partition"))
