"""Decoding JSON transactions into columns, within the limits on a message's size and shape.

A record that is not a valid transaction becomes a dead letter, and does not affect the others of its batch.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from math import nan
from typing import Any, TypeVar

import msgspec
import numpy as np

from ... import clock
from ...arrays import Texts
from ...infra.records import Received
from ...models.data.features import Features, Schema
from ...models.data.normalisation import category
from ..batches import Transactions
from ..dead_letters.letter import DeadLetter, Refusal
from ..redaction.card_numbers import is_card_number
from ..redaction.records import Redaction
from ..redaction.tokens import Tokens
from .arrivals import Arrivals
from .messages import BACKFILL_HEADER, LARGEST_MESSAGE, LONGEST_ID, Category, Number, Transaction

_T = TypeVar("_T")

_IN_CACHE = 256
"""Messages whose features become columns together, while their Python objects are still in the cache."""
_MILLISECOND = timedelta(milliseconds=1)


DEEPEST = 32
"""The most levels of nested objects and arrays, the message itself included."""
MOST_FEATURES = 2000

SHORTEST_FEATURE = len('"":0,')

_BRACKET, _BRACE = b"[{"
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


class Decoder:
    """Decodes transactions for one schema, checking the type of each feature and skipping unknown ones.

    Card numbers become tokens here.
    """

    def __init__(self, schema: Schema, tokens: Tokens | None = None) -> None:
        self._schema, self._tokens = schema, tokens or Tokens()
        self.redaction = Redaction(self._tokens, schema.numeric)
        self._category = lru_cache(2**16, typed=True)(lambda value: self._tokens.name(category(value)))
        kinds: list[tuple[Any, Any]] = [(Number | None, nan)] * len(schema.numeric)
        kinds += [(Category, None)] * len(schema.categorical)
        names = {f"feature_{place}": name for place, name in enumerate(schema.names)}
        fields = [(field, kind, default) for field, (kind, default) in zip(names, kinds, strict=True)]
        features = msgspec.defstruct("Features", fields, rename=names, gc=False)
        message = msgspec.defstruct(
            "Transaction", [("features", features | None, None)], bases=(Transaction,)
        )
        self._decode = msgspec.json.Decoder(message).decode
        self._no_features = features()
        self._most_features = max(MOST_FEATURES, len(schema.names))

    def decode(self, records: Iterable[Received]) -> Arrivals:
        messages, accepted, dead_letters = [], [], []
        features, waiting = [], []
        roomy = self._most_features * SHORTEST_FEATURE
        for record in records:
            try:
                message: Any = parse(self._decode, record.key, value := record.value)
                if value and len(value) > roomy:
                    require_few_features(value, self._most_features)
                if int in (type(message.transaction_id), type(message.card_id), type(message.merchant_id)):
                    require_short_ids(message.transaction_id, message.card_id, message.merchant_id)
                if abs(message.amount) > 1e10:
                    require_no_card_number(message.amount)
                if type(message.timestamp) is datetime:
                    message.timestamp = milliseconds(message.timestamp)
            except Refusal as refusal:
                is_backfill = record.is_marked(BACKFILL_HEADER)
                dead_letters.append(DeadLetter(record, refusal.cause, refusal.detail, is_backfill))
            else:
                messages.append(message)
                accepted.append(record)
                waiting.append(message.features or self._no_features)
                message.features = None
            if len(waiting) == _IN_CACHE:
                features.append(self._features(waiting))
                waiting.clear()
        features.append(self._features(waiting))
        cards = _optional_ids([message.card_id for message in messages])
        transactions = self._columns(messages, cards, Features.join(features))
        keys = np.fromiter([record.key for record in accepted], object, len(accepted))
        for row in np.flatnonzero(transactions.cards != cards).tolist():
            if keys[row] == cards[row].encode():
                keys[row] = transactions.cards[row].encode()
        return Arrivals(
            transactions=transactions,
            records=accepted,
            sent_at=np.array([record.sent_at for record in accepted], np.int64),
            live=np.array([not (r.headers and r.is_marked(BACKFILL_HEADER)) for r in accepted], bool),
            keys=keys,
            partitions=np.array([record.partition for record in accepted], np.int64),
            offsets=np.array([record.offset for record in accepted], np.int64),
            dead_letters=dead_letters,
            redaction=self.redaction,
        )

    def _columns(self, messages: Sequence[Any], cards: Texts, features: Features) -> Transactions:
        # A date has become an int of milliseconds; what came as a number is a float of either unit.
        stamps = [message.timestamp for message in messages]
        times, dated = np.array(stamps, np.float64), np.array([type(stamp) is int for stamp in stamps], bool)
        return Transactions(
            ids=_texts([str(message.transaction_id) for message in messages]),
            times=np.where(dated, times, clock.from_unix(times)).astype(np.int64),
            amounts=np.array([message.amount for message in messages], dtype=np.float64),
            currencies=self._tokens.names(
                _texts([m.currency.upper() if m.currency else None for m in messages])
            ),
            cards=self._tokens.cards(cards),
            merchants=self._tokens.names(_optional_ids([message.merchant_id for message in messages])),
            features=features,
        )

    def _features(self, structs: list[Any]) -> Features:
        numeric, categorical = len(self._schema.numeric), len(self._schema.categorical)
        rows = list(map(msgspec.structs.astuple, structs))
        numbers = chain.from_iterable([row[:numeric] for row in rows] if categorical else rows)
        categories = chain.from_iterable([row[numeric:] for row in rows] if categorical else [])
        return Features(
            self._schema,
            np.fromiter(numbers, np.float32, len(rows) * numeric).reshape(len(rows), numeric),
            _texts(map(self._category, categories)).reshape(len(rows), categorical),
        )


def parse(
    decode: Callable[[str], _T], key: bytes | None, value: bytes | None, *, enclosing: bool = False
) -> _T:
    """One record's message, or a `Refusal` with the cause.

    An `enclosing` one holds a transaction that has been accepted, and its key and decision beside it.
    """
    largest = 3 * LARGEST_MESSAGE if enclosing else LARGEST_MESSAGE
    if value is None:
        raise Refusal("tombstone", "The record has no value.")
    if (size := len(value) + len(key or b"")) > largest:
        raise Refusal("oversize", f"It takes {size} bytes; a message may take {largest}.")
    if not enclosing:
        require_shallow(value)
    try:
        # As text, so that the fields we skip are checked too: a review passes them on.
        return decode(value.decode())
    except msgspec.ValidationError as error:
        raise Refusal("invalid", str(error)) from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Refusal("malformed", str(error)) from None


def milliseconds(moment: datetime) -> int:
    time = ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - clock.EPOCH) // _MILLISECOND
    if not clock.EARLIEST <= time <= clock.LATEST:
        raise Refusal("invalid", "Expected a time in the years 1970 to 9999 - at `$.timestamp`")
    return time


def require_shallow(value: bytes) -> None:
    """Refuse nesting beyond `DEEPEST`.

    Otherwise the limit would be Python's stack, which differs from one reader to the next.
    """
    # Searching is several times quicker than counting, and most messages have two braces.
    if _BRACKET not in value and (
        value.rfind(_BRACE) <= value.find(_BRACE, 1) or value.count(_BRACE) <= DEEPEST
    ):
        return
    signs = np.frombuffer(_STRING.sub(b"", value), np.uint8)
    opening, closing = ((signs == pair[0]) | (signs == pair[1]) for pair in (b"[{", b"]}"))
    if (depth := np.cumsum(opening.astype(np.int32) - closing).max(initial=0)) > DEEPEST:
        raise Refusal("malformed", f"It nests {depth} deep; a message may nest {DEEPEST} deep.")


def require_short_ids(*ids: str | int | None) -> None:
    """Refuse an overlong integer id, which the message's type cannot bound."""
    if max(len(str(one)) for one in ids) > LONGEST_ID:
        raise Refusal("invalid", f"Expected an id of at most {LONGEST_ID} characters.")


def require_no_card_number(amount: float) -> None:
    if is_card_number(f"{abs(amount):.0f}"):
        raise Refusal("invalid", "Expected an amount, got a card number - at `$.amount`")


def require_few_features(value: bytes, most: int) -> None:
    if value.count(b":") > most:
        with suppress(msgspec.ValidationError):
            if (count := len(msgspec.json.decode(value, type=_Featured).features)) > most:
                raise Refusal("oversize", f"It has {count} features; a transaction may have {most}.")


class _Featured(msgspec.Struct):
    features: dict[str, msgspec.Raw]


def _optional_ids(values: list[str | int | None]) -> Texts:
    return _texts([None if value is None else str(value) or None for value in values])


def _texts(values: Iterable[str | None]) -> Texts:
    return np.fromiter(values, dtype=object)
