"""Decoding JSON events into columns of transactions.

A record that is not a valid transaction becomes a dead letter, and does not affect the others of its batch.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...arrays import Texts
from ...infra.field_mapping import FEATURES, FieldMapping
from ...infra.records import Received
from ...infra.shadow import Shadow
from ...models.bundle import Contract
from ...models.data.features import Schema
from ...models.data.roles import Roles
from ..batches import Transactions
from ..dead_letters.letter import DeadLetter, Refusal
from ..redaction.records import Redaction
from ..redaction.tokens import Tokens
from .arrivals import Arrivals
from .columns import REQUIRED, ColumnReader
from .envelopes import with_advice
from .framing import registry_of, unframed
from .kept import Keeper
from .limits import MOST_FEATURES, SHORTEST_FEATURE, parse, require_few_features
from .messages import BACKFILL_HEADER, DECISION_HEADER, NATIVE_HEADER
from .served import bare, served_in
from .shapes import Chunk, Shape

_IN_CACHE = 256
"""Events whose values become columns together, while their Python objects are still in the cache."""


class Decoder:
    """Decodes transactions for one model, in Dubio's own shape or as the settings map a user's events."""

    def __init__(
        self,
        schema: Schema,
        tokens: Tokens | None = None,
        roles: Roles = Roles(),  # noqa: B008
        currency: str | None = None,
    ) -> None:
        """The settings are those of `tokens`. `currency` is the model's, for the amounts that state none."""
        tokens = tokens or Tokens()
        self._mapping, self._registry = tokens.settings.transaction_fields, registry_of(tokens.settings)
        self._reader = ColumnReader(schema, tokens, roles, currency)
        self._adopts = not isinstance(tokens.settings, Shadow)  # a shadow is there to decide by itself
        self._keeper = Keeper(tokens, roles)
        self._shape, self._native_shape = map(self._shape_of, (self._mapping, FieldMapping()))
        self._most_features = max(MOST_FEATURES, len(schema.names))
        self.redaction = Redaction(tokens, schema.numeric, self._mapping)

    @classmethod
    def of(cls, contract: Contract, tokens: Tokens | None = None) -> Self:
        return cls(contract.schema, tokens, contract.roles, contract.currency)

    def decode(self, records: Iterable[Received]) -> Arrivals:
        """Raises `OutageError` if a schema is needed and the registry is away."""
        arrivals = self._decode(records := list(records))
        if not self._adopts or not any(DECISION_HEADER in record.headers for record in records):
            return arrivals
        # The caller has its answer, so it is recorded even if this model cannot read its features.
        refused = {(letter.record.partition, letter.record.offset) for letter in arrivals.dead_letters}
        if any(DECISION_HEADER in letter.record.headers for letter in arrivals.dead_letters):
            arrivals = self._decode(
                bare(one, served)
                if (one.partition, one.offset) in refused and (served := served_in(one))
                else one
                for one in records
            )
        rows = zip(arrivals.records, arrivals.transactions.ids.tolist(), arrivals.live.tolist(), strict=True)
        for row, (record, name, is_live) in enumerate(rows):
            if is_live and (served := served_in(record)) and served.decided.transaction_id == name:
                arrivals.served[row] = served
        return arrivals

    def _decode(self, records: Iterable[Received]) -> Arrivals:
        shape, roomy = self._shape, self._most_features * SHORTEST_FEATURE
        parsed: list[Received] = []
        chunks: list[Chunk] = []
        events, native_rows, dead_letters = [], [], []
        for record in records:
            try:
                if (value := record.value) and not value[0]:
                    value = (record := unframed(record, self._registry)).value
                event, is_native = self._event(record)
                if value and len(value) > roomy:
                    require_few_features(value, self._most_features)
            except Refusal as refusal:
                dead_letters.append(self._letter(record, refusal))
                continue
            if is_native:
                native_rows.append(len(parsed))
            parsed.append(record)
            events.append(event)
            if len(events) == _IN_CACHE:
                chunks.append(shape.columns_of(events))
                events = []
        chunks.append(shape.columns_of(events))

        (native := np.zeros(len(parsed), bool))[native_rows] = True
        transactions, cards, refusals = self._reader.read(Chunk.join(chunks), native)
        dead_letters += [self._letter(parsed[row], refusals[row]) for row in sorted(refusals)]
        accepted = (
            [record for row, record in enumerate(parsed) if row not in refusals] if refusals else parsed
        )
        return Arrivals(
            transactions=transactions,
            records=accepted,
            sent_at=np.array([record.sent_at for record in accepted], np.int64),
            live=np.array([not (r.headers and r.is_marked(BACKFILL_HEADER)) for r in accepted], bool),
            keys=self._keys(accepted, cards, transactions),
            partitions=np.array([record.partition for record in accepted], np.int64),
            offsets=np.array([record.offset for record in accepted], np.int64),
            dead_letters=dead_letters,
            redaction=self.redaction,
        )

    def unread_fields(self) -> list[str]:
        """The fields that have arrived so far, and that neither Dubio nor the model reads."""
        return self._shape.unread()

    def _shape_of(self, mapping: FieldMapping) -> Shape:
        return Shape(self._reader.slots(mapping), mapping.path(FEATURES), mapping.features, self._keeper)

    def _event(self, record: Received) -> tuple[Any, bool]:
        """The event, and whether it came in Dubio's own shape and units whatever the settings say."""
        is_native = record.is_marked(NATIVE_HEADER) if record.headers else False
        if is_native and self._mapping:
            return parse(self._native_event, record.key, record.value), True
        try:
            return parse(self._shape.decode, record.key, record.value), is_native
        except Refusal as refusal:
            if refusal.cause != "invalid":
                raise
        event, was_unmapped = parse(self._rewritten_event, record.key, record.value)
        return event, is_native or was_unmapped

    def _native_event(self, text: str) -> Any:
        return self._shape.event_of(self._native_shape.values_in(text))

    def _rewritten_event(self, text: str) -> tuple[Any, bool]:
        values = self._shape.values_in(text)
        if self._mapping and not values.keys() >= REQUIRED:
            own = self._native_shape.values_in(text)  # as the topic held them before the mapping was set
            if own.keys() >= REQUIRED:
                return self._shape.event_of(own), True
        return self._shape.event_of(values), False

    def _letter(self, record: Received, refusal: Refusal) -> DeadLetter:
        advised = refusal if self._mapping else with_advice(refusal, record.value, "amount")
        return DeadLetter(record, advised.cause, advised.detail)

    def _keys(self, records: list[Received], cards: Texts, batch: Transactions) -> NDArray[np.object_]:
        """A key that names its card or id becomes that card's token or that id, however it was wrapped."""
        keys = np.fromiter([record.key for record in records], object, len(records))
        if self._mapping or self._registry:
            names = zip(keys.tolist(), cards.tolist(), batch.cards.tolist(), batch.ids.tolist(), strict=True)
            keys[:] = [
                (token or name).encode() if key and (card or name).encode() in key else key
                for key, card, token, name in names
            ]
        for row in (batch.cards != cards).nonzero()[0].tolist():
            if keys[row] == cards[row].encode():
                keys[row] = batch.cards[row].encode()
        return keys
