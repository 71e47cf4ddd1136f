"""The value of an entity in each payment, as the key under which its profile is kept."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats
from ...models.data.normalisation import fold_category
from ...models.data.profiles import CARD, MERCHANT, Entity
from ..batches import Transactions
from ..redaction.security_codes import secret_values, without_secrets
from .packing import Keys

_SEPARATOR = "\x1f"
"""Folding takes it for a space, so no category holds one."""

_folded = lru_cache(2**16)(fold_category)


def keys_of(batch: Transactions, entity: Entity) -> Keys:
    """A row has no value without the first column. In the others, a gap is a value of its own."""
    if entity not in batch.known_keys:
        first, *others = (_texts(batch, name) for name in entity)
        joined = pc.binary_join_element_wise(first, *(one.fill_null("") for one in others), _SEPARATOR)
        batch.known_keys[entity] = Keys.of(joined)
    return batch.known_keys[entity]


def numbers_of(batch: Transactions, name: str) -> Floats:
    return batch.features.numeric[:, batch.features.schema.numeric.index(name)]


def _texts(batch: Transactions, name: str) -> pa.Array:
    if (name,) in (CARD, MERCHANT):
        return pa.array(batch.cards if (name,) == CARD else batch.merchants, pa.string())
    if secret_values(name):  # keys are stored
        batch = replace(batch, features=without_secrets(batch.features))
    if name in (categorical := batch.features.schema.categorical):
        written, places = Keys.of(batch.features.categorical[:, categorical.index(name)])
        folded = pa.array([_folded(one) or None for one in written], pa.string())
        return folded.take(pa.array(places, mask=places < 0))
    return pa.array(numbers_of(batch, name) + np.float32(0), from_pandas=True).cast(pa.string())  # -0 is 0
