"""A batch's features by name, as numbers or as text, whether or not the model reads them.

One that the model does not read comes from `Transactions.kept`, and so is just what the ledger stores.
"""

from dataclasses import replace
from functools import lru_cache
from itertools import filterfalse
from math import isnan

import numpy as np
import pyarrow as pa

from ..arrays import Floats
from ..models.data.features import Schema
from ..models.data.normalisation import category, fold, fold_category
from .batches import Transactions
from .profiles.packing import Keys
from .redaction.security_codes import secret_values, without_secrets

folded_category = lru_cache(2**16)(fold_category)
_folded_name = lru_cache(4096)(fold)


def texts_of(batch: Transactions, name: str) -> Keys:
    return Keys.of(written(batch, name))


def written(batch: Transactions, name: str) -> list[str | None]:
    """As they were written. A number is spelled as a category."""
    if secret_values(name):  # what is made of them is stored
        batch = replace(batch, features=without_secrets(batch.features))
    schema = batch.features.schema
    if (place := place_in(schema, name)) is None:
        return list(map(category, _kept(batch, name)))
    if place >= len(schema.numeric):
        texts: list[str | None] = batch.features.categorical[:, place - len(schema.numeric)].tolist()
        return texts
    numbers = batch.features.numeric[:, place].tolist()
    return list(map(_spellings(list(filterfalse(isnan, set(numbers)))).get, numbers))


def numbers_of(batch: Transactions, name: str) -> Floats:
    """NaN where the feature is missing, or is text that spells no number."""
    place = place_in(batch.features.schema, name)
    if place is not None and place < len(batch.features.schema.numeric):
        return batch.features.numeric[:, place]
    texts, places = texts_of(batch, name)
    return np.array([*map(_number, texts), np.nan])[places]


def place_in(schema: Schema, name: str) -> int | None:
    """Among `schema.names`, however the name is capitalised."""
    return _places(schema).get(_folded_name(name))


@lru_cache(16)
def _places(schema: Schema) -> dict[str, int]:
    return {fold(name): place for place, name in enumerate(schema.names)}


def _spellings(numbers: list[float]) -> dict[float, str]:
    """As Arrow spells a float32, for stored keys are made of that."""
    whole = {number: str(int(number)) for number in numbers if number.is_integer() and abs(number) < 1e7}
    if len(whole) == len(numbers):
        return whole
    texts = pa.array(np.array(numbers, np.float32) + 0).cast(pa.string())  # -0 is 0
    return dict(zip(numbers, texts.to_pylist(), strict=True))


def _kept(batch: Transactions, name: str) -> list[str | float | None]:
    objects, names = batch.kept_objects
    values: list[str | float | None] = [None] * len(batch)
    for spelling in sorted(one for one in names if _folded_name(one) == _folded_name(name)):
        values = [one.get(spelling, other) for one, other in zip(objects, values, strict=True)]
    return values


@lru_cache(2**16)
def _number(text: str) -> float:
    try:
        number = float(fold_category(text))
    except ValueError:
        return np.nan
    return number if np.isfinite(number) and "_" not in text else np.nan
