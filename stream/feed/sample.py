"""What Dubio would understand of a topic's latest records, for `dubio inspect --topic` and `dubio doctor`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from math import ceil
from typing import Any

import msgspec

from ... import clock
from ...errors import InputError
from ...infra.field_mapping import Path
from ...infra.findings import Finding
from ...infra.kafka import clients
from ...infra.kafka.reading import read_backwards, received, watermarks
from ...infra.kafka.topics import Topic
from ...infra.records import Received
from ...infra.settings import Settings
from ...models.bundle import Bundle
from ...models.data.features import Schema
from ...models.data.profiles import CARD, MERCHANT
from ..codecs.json import Decoder
from ..currencies import NO_RATES, Rates, convert, foreign
from ..profiles.derivation import feed_schema
from ..profiles.entities import keys_of
from ..redaction.escaping import displayed
from ..redaction.tokens import Tokens
from .coverage import Coverage
from .reporting import listed

RECORDS = 1000
MOSTLY = 0.5
"""`dubio doctor` warns from this share of the sample."""
_WORTH_NAMING = 0.01


@dataclass(frozen=True, kw_only=True)
class TopicSample:
    """The latest records of a topic, as a scorer with these settings would read them."""

    topic: str
    records: int
    understood: int
    refusals: dict[str, int]
    """The dead letters that the others would become, by their detail."""
    span: str | None
    currencies: dict[str, int]
    unconverted: int
    """Payments in a currency that has neither a rate nor a billing amount."""
    cards: int
    merchants: int
    features: dict[str, dict[str, float]]
    """For each of the model's, the shares that are missing and unknown."""
    unread: list[str]
    paths: list[Path]
    """Of all the values in the refused events, among which a mapping could choose."""


def sample_topic(
    settings: Settings, topic: str, bundle: Bundle | None, rates: Rates = NO_RATES
) -> TopicSample:
    """It joins no group, and writes nothing to Kafka."""
    if topic not in clients.cluster(settings).topics:
        raise InputError(
            f'Kafka at {settings.bootstrap} has no topic "{topic}", or this user may not see it.'
        )
    tokens, records = Tokens(settings, publishes=False), _latest(settings, topic)
    decoder = Decoder.of(bundle.contract, tokens) if bundle else Decoder(Schema(), tokens)
    arrivals = decoder.decode(records)
    sent, letters = arrivals.transactions, arrivals.dead_letters
    batch = convert(sent, bundle.contract, rates) if bundle else sent
    return TopicSample(
        topic=topic,
        records=len(records),
        understood=len(batch),
        refusals=dict(Counter(displayed(letter.detail) for letter in letters).most_common(5)),
        span=clock.span(sent.times[sent.times.argsort()]) if len(sent) else None,
        currencies=dict(Counter(map(displayed, filter(None, sent.currencies))).most_common()),
        unconverted=int(foreign(batch, bundle.contract).sum()) if bundle else 0,
        cards=len(keys_of(sent, CARD).names),
        merchants=len(keys_of(sent, MERCHANT).names),
        features=Coverage.of(batch.features, bundle).shares() if bundle and len(batch) else {},
        unread=sorted(map(displayed, decoder.unread_fields())),
        paths=list(dict.fromkeys(path for letter in letters[:100] for path in _paths_in(letter.record))),
    )


def check_fields(settings: Settings, bundle: Bundle, rates: Rates) -> list[Finding]:
    """For `dubio doctor`. With no transactions there is nothing to say."""
    found = sample_topic(settings, Topic.TRANSACTIONS.named(settings), bundle, rates)
    if not found.records:
        return []
    if found.understood <= MOSTLY * found.records:
        refused = f"{found.records - found.understood:,} of the latest {found.records:,} records are refused"
        return [Finding("fields", "warning", f"{refused}, mostly as: {next(iter(found.refusals))}")]
    known = bundle.frequencies
    usual = dict(zip(feed_schema(bundle.contract).names, known.missing, strict=True)) if known else {}
    gaps = [
        (share - (usual.get(name, 0) if kind == "missing" else 0), f"{name} {share:.0%} {kind}")
        for name, shares in found.features.items()
        for kind, share in shares.items()
        if share >= _WORTH_NAMING
    ]
    gaps.sort(reverse=True)
    told = [
        f"Of the latest {found.understood:,} payments: {listed([gap for _, gap in gaps]) or 'all is known'}."
    ]
    told += [f"Not read: {listed(found.unread)}."] if found.unread else []
    told += [f"{found.unconverted:,} cannot be converted; give --rates."] if found.unconverted else []
    is_poor = (gaps and gaps[0][0] >= MOSTLY) or found.unconverted
    return [Finding("fields", "warning" if is_poor else "ok", " ".join(told))]


def _latest(settings: Settings, topic: str) -> list[Received]:
    ends = watermarks(settings, topic)
    each = ceil(RECORDS / max(sum(end > first for first, end in ends.values()), 1))
    return [
        received(record)
        for partition, (first, end) in ends.items()
        for record in islice(read_backwards(settings, topic, partition, first, end), each)
    ]


def _paths_in(record: Received) -> list[Path]:
    def within(value: Any, path: Path) -> Iterator[Path]:
        if not isinstance(value, dict):
            yield path
        else:
            for key, inner in value.items():
                yield from within(inner, (*path, displayed(key)))

    with suppress(ValueError, RecursionError):
        return list(filter(None, within(msgspec.json.decode(record.value or b""), ())))
    return []
