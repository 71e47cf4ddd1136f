"""What a rule can name: a payment's own fields, the model's answers, derived features and sent features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from ...arrays import Floats, Ints
from ...models.data.features import Schema
from ...models.data.normalisation import currency_code, fold_category
from .. import sent
from ..batches import Transactions
from ..profiles.entities import keys_of
from ..profiles.packing import Keys

IDS = ("transaction_id", "card_id", "merchant_id")
TEXTS = (*IDS, "currency")
ANSWERS = ("fraud_probability", "entropy", "mutual_information")
NUMBERS = ("timestamp", "amount", "original_amount", *ANSWERS)
FEATURES = "features"


class Field(NamedTuple):
    """A name in a rule, folded. A feature has no type of its own: a rule takes it as it compares it."""

    name: str
    is_feature: bool = False
    """Written as `features.NAME`, which tells it from a field or a derived feature of the same name."""

    def __str__(self) -> str:
        return f"{FEATURES}.{self.name}" if self.is_feature else self.name

    @property
    def is_text(self) -> bool:
        return not self.is_feature and self.name in TEXTS

    @property
    def is_number(self) -> bool:
        return not self.is_feature and self.name in NUMBERS

    @property
    def is_id(self) -> bool:
        return not self.is_feature and self.name in IDS

    def compared(self, text: str) -> str:
        """A value as it is compared: an id exactly, and a category however it is capitalised or padded."""
        if self.is_id:
            return text.strip()
        return fold_category(currency_code(text) or "" if self.is_text else text)


class Lookup(NamedTuple):
    """The question whether a field's value is on a list."""

    field: Field
    list: str

    @property
    def column(self) -> str:
        """That of the answers, in scored rows."""
        return f"listed.{self.list}.{self.field}"


@dataclass(frozen=True)
class Inputs:
    """A batch as rules read it. Each column is made once, when a rule first asks for it."""

    batch: Transactions
    computed: Mapping[str, Floats]
    """The model's answers, derived features and counters, by their folded names."""
    listed: dict[Lookup, Floats] = field(default_factory=dict)
    """1 where the value is on the list, 0 where it is not, and NaN where either is unknown."""
    _made: dict[tuple[str, Field], Any] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.batch)

    def numbers(self, of: Field) -> Floats:
        numbers: Floats | None = self._made.get(("numbers", of))
        if numbers is None:
            self._made["numbers", of] = numbers = self._numbers(of)
        return numbers

    def numbers_of_all(self, fields: tuple[Field, ...]) -> Floats:
        """(fields, rows). The model's features are taken in one step."""
        features = self.batch.features
        rows, columns, others = _sources(fields, features.schema, tuple(self.computed))
        numbers = np.empty((len(fields), len(self)))
        numbers[rows] = features.numeric[:, columns].T
        for row in others:
            numbers[row] = self.numbers(fields[row])
        return numbers

    def has_numbers(self, of: Field) -> bool:
        """Whether the field holds numbers, and not text that may spell some."""
        if of.is_number or (not of.is_feature and of.name in self.computed):
            return True
        place = None if of.is_text else sent.place_in(self.batch.features.schema, of.name)
        return place is not None and place < len(self.batch.features.schema.numeric)

    def written(self, of: Field) -> Keys:
        """The values as they were sent."""
        batch = self.batch
        if of.is_id:
            return Keys.of(batch.ids) if of.name == "transaction_id" else keys_of(batch, (of.name,))
        if of.is_text:
            paid_in = batch.currencies if batch.original_currencies is None else batch.original_currencies
            return Keys.of(np.where(paid_in.astype(bool), paid_in, batch.currencies))
        if not of.is_feature and of.name in self.computed:
            spelled = [None if np.isnan(one) else f"{one:.7g}" for one in self.computed[of.name].tolist()]
            return Keys.of(np.array(spelled, object))
        return sent.texts_of(batch, of.name)

    def compared(self, of: Field) -> tuple[dict[str, int], Keys]:
        """The values as `Field.compared` has them, and the place of each among those."""
        found: tuple[dict[str, int], Keys] | None = self._made.get(("compared", of))
        if found is None:
            keys = self.written(of) if of.is_id else self.written(of).mapped(sent.folded_category)
            self._made["compared", of] = found = (
                dict(zip(keys.names, range(len(keys.names)), strict=True)),
                keys,
            )
        return found

    def _numbers(self, of: Field) -> Floats:
        batch = self.batch
        match None if of.is_feature else of.name:
            case "amount":
                return batch.amounts
            case "timestamp":
                return batch.times.astype(float)
            case "original_amount":
                paid = batch.amounts if batch.original_amounts is None else batch.original_amounts
                return np.where(np.isnan(paid), batch.amounts, paid)
            case str(name) if name in self.computed:
                return self.computed[name]
        return sent.numbers_of(batch, of.name)


@lru_cache(16)
def _sources(
    fields: tuple[Field, ...], schema: Schema, computed: tuple[str, ...]
) -> tuple[Ints, Ints, list[int]]:
    """The places of the fields that are numeric features, their columns, and the places of the others."""
    columns = {
        at: column
        for at, one in enumerate(fields)
        if (one.is_feature or one.name not in (*NUMBERS, *computed))
        and (column := sent.place_in(schema, one.name)) is not None
        and column < len(schema.numeric)
    }
    others = [at for at in range(len(fields)) if at not in columns]
    return np.fromiter(columns, np.int64), np.fromiter(columns.values(), np.int64), others
