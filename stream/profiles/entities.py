"""The value of an entity in each payment, as the key under which its profile is kept."""

import pyarrow as pa
import pyarrow.compute as pc

from ...models.data.profiles import CARD, MERCHANT, Entity
from ..batches import Transactions
from ..sent import folded_category, texts_of
from .packing import Keys

_SEPARATOR = "\x1f"
"""Folding takes it for a space, so no category holds one."""


def keys_of(batch: Transactions, entity: Entity) -> Keys:
    """A row has no value without the first column. In the others, a gap is a value of its own."""
    if entity not in batch.known_keys:
        batch.known_keys[entity] = _joined(batch, entity) if len(entity) > 1 else _of_column(batch, entity)
    return batch.known_keys[entity]


def _of_column(batch: Transactions, column: Entity) -> Keys:
    if column in (CARD, MERCHANT):
        return Keys.of(batch.cards if column == CARD else batch.merchants)
    return texts_of(batch, *column).mapped(folded_category)


def _joined(batch: Transactions, entity: Entity) -> Keys:
    columns = (keys_of(batch, (name,)) for name in entity)
    first, *others = (pa.array(names, pa.string()).take(pa.array(at, mask=at < 0)) for names, at in columns)
    return Keys.of(pc.binary_join_element_wise(first, *(one.fill_null("") for one in others), _SEPARATOR))
