"""From the values of events, column by column, to transactions: checked, normalised and tokenised."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache, partial
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import numpy as np
from msgspec import Meta

from ... import clock
from ...arrays import Bools, Floats, Ints, Texts
from ...infra.field_mapping import FEATURES, FieldMapping
from ...models.data.features import Features, Schema
from ...models.data.normalisation import category, currency_code
from ...models.data.roles import Roles
from ..batches import Transactions
from ..currencies import from_minor_units
from ..dead_letters.letter import Refusal
from ..redaction.tokens import Tokens
from .limits import require_no_card_number
from .messages import LONGEST_ID, Category, Id, Number, OptionalId
from .shapes import Chunk, Slot
from .values import date_in, event_time

REQUIRED = {"transaction_id", "timestamp", "amount"}

_Currency = Annotated[str, Meta(max_length=16)] | Annotated[int, Meta(ge=0, le=999)] | None
_FIELDS = {
    "transaction_id": Id,
    "timestamp": str | float,
    "amount": Number,
    "currency": _Currency,
    "billing_amount": Number | None,
    "billing_currency": _Currency,
    "card_id": OptionalId,
    "merchant_id": OptionalId,
}
_MILLISECOND = timedelta(milliseconds=1)
_PLAIN_UNIX_TIMES = 2.2e15
"""Below this, and above 10¹⁵ or below 10¹⁴, a number cannot be a card's."""


class Refusals(dict[int, Refusal]):
    """The first refusal of each row."""

    def add(self, rows: Bools, detail: str) -> None:
        for row in rows.nonzero()[0].tolist():
            self.setdefault(row, Refusal("invalid", detail))

    def attempt(self, row: int, read: Callable[[Any], float | None], value: object) -> float | None:
        try:
            return read(value)
        except Refusal as refusal:
            self.setdefault(row, refusal)
            return 0


class ColumnReader:
    """Says which values a model needs of an event, and turns their columns into `Transactions`."""

    def __init__(self, schema: Schema, tokens: Tokens, roles: Roles, currency: str | None) -> None:
        self._schema, self._tokens, self._currency = schema, tokens, currency
        self._constants = tokens.settings.transaction_fields.constants
        self._zone = ZoneInfo(roles.time_zone) if roles.time_zone else UTC
        self._dates = [name for name in schema.numeric if name in roles.dates]
        self._filled = [name for name in schema.categorical if name in roles.filled]
        self._category = lru_cache(2**16, typed=True)(lambda value: tokens.name(category(value)))

    def slots(self, mapping: FieldMapping) -> list[Slot]:
        fields = [
            Slot(name, mapping.path(name), kind, "field", name in REQUIRED, name.endswith("amount"))
            for name, kind in _FIELDS.items()
        ]
        kinds: Any = (
            (self._dates, str | float | None, "field"),
            ([n for n in self._schema.numeric if n not in self._dates], Number | bool | None, "number"),
            ([n for n in self._schema.categorical if n not in self._filled], Category, "category"),
        )
        return fields + [
            Slot(f"{FEATURES}.{name}", mapping.feature_path(name), kind, role, is_numeric=role == "number")
            for names, kind, role in kinds
            for name in names
        ]

    def read(self, chunk: Chunk, native: Bools) -> tuple[Transactions, Texts, Refusals]:
        """The valid rows, their cards as they were written, and why the others are refused."""
        fields, refusals = (
            dict(zip([*_FIELDS, *map(_dated, self._dates)], chunk.fields, strict=True)),
            Refusals(),
        )
        ids, cards, merchants = (
            _ids(fields[n], refusals) for n in ("transaction_id", "card_id", "merchant_id")
        )
        refusals.add(~ids.astype(bool), "Expected an id, got only spaces - at `$.transaction_id`")
        times = self._times(fields["timestamp"], refusals)
        amounts, currencies = self._money(fields, "amount", "currency", native, refusals)
        billed = billing_currencies = None
        if fields["billing_amount"].count(None) < len(ids):
            billed, billing_currencies = self._money(
                fields, "billing_amount", "billing_currency", native, refusals
            )
        batch = Transactions(
            ids=ids,
            times=times,
            amounts=amounts,
            currencies=currencies,
            cards=cards,
            merchants=merchants,
            features=self._features(chunk, fields, times, refusals),
            billing_amounts=billed,
            billing_currencies=billing_currencies,
            kept=_texts(chunk.kept) if any(chunk.kept) else None,
        )
        if refusals:
            batch = batch[np.delete(np.arange(len(batch)), list(refusals))]
        cards, merchants = self._tokens.cards(batch.cards), self._tokens.names(batch.merchants)
        is_same = cards is batch.cards and merchants is batch.merchants
        return batch if is_same else replace(batch, cards=cards, merchants=merchants), batch.cards, refusals

    def _times(self, stamps: Sequence[Any], refusals: Refusals) -> Ints:
        """A column of one usual spelling takes few steps. The rest are read one by one."""
        kinds, times = set(map(type, stamps)), [-1] * len(stamps)
        if kinds == {float}:
            numbers = np.array(stamps)
            is_plain = (numbers < 1e14) | ((numbers > 1e15) & (numbers < _PLAIN_UNIX_TIMES))
            times = np.where(is_plain, clock.from_unix(numbers), -1).tolist()
        elif kinds == {str}:
            with suppress(ValueError, TypeError):  # another spelling, or a time without its offset
                times = [
                    (moment - clock.EPOCH) // _MILLISECOND for moment in map(datetime.fromisoformat, stamps)
                ]
        read, earliest, latest = partial(event_time, zone=self._zone), clock.EARLIEST, clock.LATEST
        checked = [
            time if earliest <= time <= latest else refusals.attempt(row, read, stamps[row])
            for row, time in enumerate(times)
        ]
        return np.array(checked, np.int64)

    def _money(
        self, fields: dict[str, list[Any]], amount: str, currency: str, native: Bools, refusals: Refusals
    ) -> tuple[Floats, Texts]:
        """Amounts in major units, and their currencies."""
        amounts, written = np.array(fields[amount], np.float64), fields[currency]
        for row in (np.abs(amounts) > 1e10).nonzero()[0].tolist():
            refusals.attempt(row, require_no_card_number, amounts[row])
        codes = {one: self._tokens.name(currency_code(one)) for one in set(written)}
        currencies = _texts(map(codes.__getitem__, written))
        if constant := self._constants.get(currency):
            currencies[~native] = currency_code(constant)
        if self._tokens.settings.minor_units:
            major, place = from_minor_units(amounts, currencies, self._currency), f"at `$.{amount}`"
            refusals.add(~native & (amounts % 1 > 0), f"Expected a whole number, by --minor-units - {place}")
            unknown = ~native & np.isnan(major) & ~np.isnan(amounts)
            refusals.add(unknown, f"Expected a currency, by --minor-units, as the model has none - {place}")
            amounts = np.where(native, amounts, major)
        return amounts, currencies

    def _features(
        self, chunk: Chunk, fields: dict[str, list[Any]], times: Ints, refusals: Refusals
    ) -> Features:
        numeric, written = chunk.numbers, chunk.categories
        categorical = _texts(map(self._category, written.ravel().tolist())).reshape(written.shape)
        for name in self._dates:
            read = partial(date_in, name=name, zone=self._zone)
            dates = [refusals.attempt(row, read, one) for row, one in enumerate(fields[_dated(name)])]
            ages = clock.ages(times, np.array(dates, np.float64))
            numeric = np.insert(numeric, self._schema.numeric.index(name), ages, axis=1)
        for name in self._filled:
            categorical = np.insert(categorical, self._schema.categorical.index(name), np.array(None), axis=1)
        return Features(self._schema, numeric, categorical)


def _ids(written: list[Any], refusals: Refusals) -> Texts:
    """Without the spaces that a fixed-width column pads them with."""
    ids = [None if one is None else str(one).strip() or None for one in written]
    if max(map(len, filter(None, ids)), default=0) > LONGEST_ID:  # an integer, which no type can bound
        is_long = np.array([len(one or "") > LONGEST_ID for one in ids])
        refusals.add(is_long, f"Expected an id of at most {LONGEST_ID} characters.")
    return _texts(ids)


def _dated(name: str) -> str:
    return f"{FEATURES}.{name}"


def _texts(values: Iterable[str | None]) -> Texts:
    return np.fromiter(values, dtype=object)
