"""A clerk that works in the test's own thread, and what it leaves on Kafka."""

import json
from collections import Counter
from contextlib import closing
from threading import Event

from dubio.feedback.review import cases, outbox
from dubio.feedback.review.case_consumer import CaseConsumer
from dubio.infra.kafka.reading import read_to_end
from dubio.infra.kafka.topics import Topic
from dubio.models.policy.policy import Costs
from tests.deployment import read

FINAL = Topic.APPROVED, Topic.DECLINED


def drain(office, has_run_before=False):
    """Start as the service does, and work until nothing is overdue or unsent."""
    with closing(CaseConsumer(office.settings, office, Costs(), Event())) as case_consumer:
        case_consumer.catch_up(has_run_before)
        case_consumer.work()
        while office.do(cases.overdue) or office.do(outbox.waiting_since):
            case_consumer.work()


def sent(settings, *topics):
    """With those of a commit that has yet to reach every partition."""
    batches = (batch for topic in topics for batch in read_to_end(settings, topic.named(settings)))
    return [json.loads(record.value()) for batch in batches for record in batch]


def counted(settings, *topics, **options):
    messages = (json.loads(record.value()) for record in read(settings, *topics, **options))
    return Counter(message["transaction_id"] for message in messages)
