import pytest

from dubio.errors import OutageError
from dubio.infra.kafka.topic_watch import TopicChangedError, TopicWatch, is_other_topic
from dubio.infra.kafka.topics import Topic
from dubio.infra.local.mock_broker import builtin_broker
from tests.conftest import PARTITIONS, wait_until
from tests.deployment import add_partitions, make_again


def test_added_partitions_and_a_topic_made_again_are_noticed(settings):
    name = Topic.LABELS.named(settings)
    first = TopicWatch(settings, name)
    first.confirm()
    assert [place.partition for place in first.partitions()] == list(range(PARTITIONS))

    add_partitions(settings, Topic.LABELS, 5)
    with pytest.raises(TopicChangedError, match="grown from 3 to 5"):
        wait_until(first.check)
    grown = TopicWatch(settings, name)
    assert grown.layouts[name] == (first.layouts[name].id, 5)

    make_again(settings, Topic.LABELS, 5)
    with pytest.raises(TopicChangedError, match="deleted and made again"):
        grown.confirm()
    assert is_other_topic(grown.layouts[name].id, TopicWatch(settings, name).layouts[name].id)


def test_a_missing_topic_is_waited_for(settings):
    with pytest.raises(OutageError, match=r"does not know absent.*dubio topics"):
        TopicWatch(settings, "absent")


def test_the_demos_broker_has_topics_without_ids():
    with builtin_broker() as settings:
        watch = TopicWatch(settings, "labels")
        watch.confirm()
    assert watch.partitions()
    assert not is_other_topic("stored", watch.layouts["labels"].id)
