import json
from dataclasses import replace

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.errors import ServiceError
from dubio.infra.kafka.topics import Topic
from dubio.infra.records import Record
from dubio.offline import publishing
from dubio.offline.publishing import Event, label_events, paced, publish, transaction_events
from dubio.stream.codecs.json import Decoder
from tests.stream.batches import record


def test_a_history_survives_being_sent_and_decoded(history):
    sent = history.transactions[:3000]
    records = [record(event.record.value) for event in transaction_events(sent)]
    found = Decoder(sent.features.schema).decode(records).transactions
    for column in ("ids", "times", "amounts", "currencies", "cards", "merchants"):
        np.testing.assert_array_equal(getattr(found, column), getattr(sent, column))
    np.testing.assert_array_equal(found.features.numeric, sent.features.numeric)
    np.testing.assert_array_equal(found.features.categorical, sent.features.categorical)


def test_labels_go_at_their_own_time_or_after_the_delay(history):
    rows = history[:3]
    times, ids = rows.transactions.times, rows.transactions.ids
    rows = replace(
        rows, labels=np.array([0, np.nan, 1]), label_times=np.array([np.nan, np.nan, times[2] + 5])
    )
    events = list(label_events(rows, DAY))
    assert [event.time for event in events] == [times[2] + 5, times[0] + DAY]
    labels = [json.loads(event.record.value) for event in events]
    assert [(label["transaction_id"], label["is_fraud"]) for label in labels] == [
        (ids[2], True),
        (ids[0], False),
    ]


@pytest.mark.parametrize(("pace", "waits"), [({"rate": 4}, [0.25, 0.5]), ({"speed": 10}, [0.1, 6]), ({}, [])])
def test_events_keep_to_a_fixed_schedule(monkeypatch, pace, waits):
    monkeypatch.setattr(publishing.time, "monotonic", lambda: 0)
    events, slept = [Event(t, Record(Topic.TRANSACTIONS, None, b"")) for t in (5000, 6000, 65_000)], []
    assert list(paced(events, sleep=slept.append, **pace)) == events
    assert slept == waits


def test_a_message_that_kafka_refuses_is_an_error(settings):
    with pytest.raises(ServiceError, match="too large"):
        publish(settings, [Event(0, Record(Topic.TRANSACTIONS, None, b"x" * 2_000_000))], 1)
