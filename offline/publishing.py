"""Publishing a history to Kafka, as the messages that a payment system and its chargebacks would send."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from heapq import merge
from itertools import repeat, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from confluent_kafka import KafkaError, KafkaException, Message, murmur2

from .. import clock
from ..arrays import Bools, Floats, Ints
from ..errors import InputError, ServiceError
from ..infra.kafka import clients
from ..infra.kafka.topics import Topic
from ..infra.records import Record
from ..infra.settings import Settings
from ..models.data.roles import Roles
from ..models.progress import Progress, silently
from ..stream.batches import Transactions
from ..stream.codecs.messages import (
    ASSUMED_TIME_HEADER,
    BACKFILL_HEADER,
    NATIVE_HEADER,
    PRESUMED_HEADER,
    SUPPLEMENT_HEADER,
    Label,
    Transaction,
)
from ..stream.redaction.security_codes import without_secrets
from .history import History

_CHUNK = 2048
_encode = msgspec.json.Encoder().encode


class Event(NamedTuple):
    """A Kafka record with the event time at which it is due."""

    time: int
    record: Record


def transaction_events(
    transactions: Transactions,
    roles: Roles = Roles(),  # noqa: B008
    *,
    backfill: bool = False,
) -> Iterator[Event]:
    """In Dubio's own shape and in major units. `roles` name the features that are dates or not sent."""
    headers = {NATIVE_HEADER: "1"} | ({BACKFILL_HEADER: "1"} if backfill else {})
    for start in range(0, len(transactions), _CHUNK):
        batch = transactions[start : start + _CHUNK]
        amounts, currencies, *billing = _as_paid(batch)
        columns = batch.ids, clock.rfc3339(batch.times), amounts, currencies, batch.cards, batch.merchants
        messages = starmap(Transaction, zip(*columns, _feature_objects(batch, roles), *billing, strict=True))
        for moment, message in zip(batch.times.tolist(), messages, strict=True):
            key = str(message.card_id or message.transaction_id).encode()
            yield Event(moment, Record(Topic.TRANSACTIONS, key, _encode(message), headers))


def as_supplements(events: Iterable[Event], known: Bools) -> Iterator[Event]:
    """With a mark on each `known` transaction, so that no profile counts it again."""
    for event, is_known in zip(events, known.tolist(), strict=True):
        headers = {**(event.record.headers or {}), SUPPLEMENT_HEADER: "1"}
        yield Event(event.time, event.record._replace(headers=headers)) if is_known else event


def label_events(history: History, delay: int, *, backfill: bool = False) -> Iterator[Event]:
    """Known labels in the order they became known: at their stated time, or else after `delay`."""
    transactions = history.transactions
    times = np.where(np.isnan(history.label_times), transactions.times + delay, history.label_times)
    assumed = np.isnan(history.label_times) if backfill else history.gaps_in_label_times
    known = np.flatnonzero(~np.isnan(history.labels))
    known = known[np.argsort(times[known], kind="stable")]
    for rows in np.array_split(known, len(known) // _CHUNK + 1):
        moments = times[rows].astype(np.int64).clip(max=clock.LATEST)
        ids, verdicts = transactions.ids[rows], (history.labels[rows] == 1).tolist()
        fields = zip(ids, verdicts, repeat("chargeback"), clock.rfc3339(moments), history.fraud_types[rows])
        for moment, label, guess in zip(moments.tolist(), starmap(Label, fields), assumed[rows], strict=True):
            yield label_event(moment, label, assumed=guess, presumed=guess and not label.is_fraud)


def label_event(time: int, label: Label, *, assumed: bool = False, presumed: bool = False) -> Event:
    marks = {ASSUMED_TIME_HEADER: assumed, PRESUMED_HEADER: presumed}
    headers = {name: "1" for name, holds in marks.items() if holds} or None
    return Event(time, Record(Topic.LABELS, str(label.transaction_id).encode(), _encode(label), headers))


def in_time_order(*streams: Iterable[Event]) -> Iterator[Event]:
    return merge(*streams, key=lambda event: event.time)


def paced(
    events: Iterable[Event],
    *,
    rate: float | None = None,
    speed: float | None = None,
    sleep: Callable[[float], object] = time.sleep,
) -> Iterator[Event]:
    """Hold events to `rate` transactions a second, or to `speed` times their own pace.

    The schedule is fixed at the start, so a delay is caught up and not added to all that follows.
    """
    if rate and speed:
        raise InputError("--rate and --speed both set the pace. Give one.")
    started, first, sent = time.monotonic(), None, 0
    for event in events:
        first = event.time if first is None else first
        due = sent / rate if rate else (event.time - first) / clock.SECOND / speed if speed else 0
        if (early := started + due - time.monotonic()) > 0.001:
            sleep(early)
        sent += event.record.topic is Topic.TRANSACTIONS
        yield event


def publish(
    settings: Settings,
    events: Iterable[Event],
    total: int,
    progress: Progress = silently,
    card_numbers: Mapping[str, str] | None = None,
) -> Counter[Topic]:
    """Send `total` events, and return their counts once the broker has confirmed them all.

    A token goes to the partition of the number that it stands for, where the card's live payments arrive.
    """
    failures: list[KafkaError] = []

    def failed(error: KafkaError, _: Message) -> None:
        failures.append(error)

    config = {"on_delivery": failed, "delivery.report.only.error": True, "delivery.timeout.ms": 60_000}
    producer, sent = clients.producer(settings, config), Counter[Topic]()
    partitions = _partitions(settings, card_numbers) if card_numbers else {}
    try:
        for done, (_, (topic, key, value, headers)) in enumerate(events):
            partition = partitions.get(key, -1) if topic is Topic.TRANSACTIONS else -1
            clients.send(producer, topic.named(settings), key, value, headers, partition=partition)
            sent[topic] += 1
            if done % 256 == 0:
                producer.poll(0)
                progress("Sending", done, total)
            if failures:
                break
    except KafkaException as failure:
        failures.append(failure.args[0])
    finally:
        producer.flush()
    if failures:
        raise ServiceError(
            f"Kafka did not take {len(failures):,} of the first {sent.total():,} messages, and the rest "
            f"were not sent: {failures[0].str()}"
        )
    progress("Sending", total, total)
    return sent


def _partitions(settings: Settings, card_numbers: Mapping[str, str]) -> dict[bytes | None, int]:
    count = len(clients.partitions(settings, Topic.TRANSACTIONS.named(settings)))
    return {token.encode(): murmur2(number.encode(), count) for token, number in card_numbers.items()}


def _as_paid(batch: Transactions) -> list[list[Any]]:
    """Amount, currency, billing amount and billing currency. What was converted is sent as billed."""
    nothing = np.full(len(batch), None)
    amounts, currencies = batch.amounts, batch.currencies
    billed = np.full(len(batch), np.nan) if batch.billing_amounts is None else batch.billing_amounts
    billed_in = nothing if batch.billing_currencies is None else batch.billing_currencies
    if batch.original_amounts is not None and batch.original_currencies is not None:
        converted = ~np.isnan(batch.original_amounts)
        billed, billed_in = np.where(converted, amounts, billed), np.where(converted, currencies, billed_in)
        amounts = np.where(converted, batch.original_amounts, amounts)
        currencies = np.where(converted, batch.original_currencies, currencies)
    billing = (np.where(np.isnan(billed), nothing, column) for column in (billed, billed_in))
    return [column.tolist() for column in (amounts, currencies, *billing)]


def _feature_objects(batch: Transactions, roles: Roles) -> list[dict[str, float | str]]:
    features = without_secrets(batch.features)
    # By way of text, a float32 becomes 0.1 and not 0.10000000149011612.
    numbers = pa.array(features.numeric.ravel(), from_pandas=True).cast(pa.string()).cast(pa.float64())
    numeric = numbers.to_numpy(zero_copy_only=False).reshape(features.numeric.shape)
    names, cells, unsent = (
        features.schema.names,
        np.hstack([numeric, features.categorical]),
        features.missing(),
    )
    for at, name in enumerate(names):
        unsent[:, at] |= name in roles.filled
        if name in roles.dates:
            cells[:, at] = clock.rfc3339(_dates(batch.times, np.nan_to_num(features.numeric[:, at])))
    rows = zip(cells.tolist(), unsent.tolist(), strict=True)
    return [{n: v for n, v, gap in zip(names, values, gaps, strict=True) if not gap} for values, gaps in rows]


def _dates(times: Ints, ages: Floats) -> Ints:
    """The roundest dates that have these ages, since a float32 has lost their last digits."""
    dates = near = np.round(times - ages.astype(np.float64) * clock.DAY)
    for unit in (clock.SECOND, clock.MINUTE, clock.HOUR):
        rounded = np.round(near / unit) * unit
        dates = np.where(clock.ages(times, rounded) == ages, rounded, dates)
    whole: Ints = dates.clip(clock.EARLIEST, clock.LATEST).astype(np.int64)
    return whole
