"""The value of an entity in each payment, as the key under which its profile is kept."""

from ...models.data.profiles import CARD, MERCHANT, Entity
from ..batches import Transactions
from ..sent import folded_category, texts_of, written
from .packing import Keys

_SEPARATOR = "\x1f"
"""Folding takes it for a space, so no category holds one."""


def keys_of(batch: Transactions, entity: Entity) -> Keys:
    """A row has no value without the first column. In the others, a gap is a value of its own."""
    if entity not in batch.known_keys:
        batch.known_keys[entity] = _joined(batch, entity) if len(entity) > 1 else _of_column(batch, entity)
    return batch.known_keys[entity]


def parts_of(key: str) -> list[str]:
    """The value of each column of its entity."""
    return key.split(_SEPARATOR)


def _of_column(batch: Transactions, column: Entity) -> Keys:
    if column in (CARD, MERCHANT):
        return Keys.of(batch.cards if column == CARD else batch.merchants)
    return texts_of(batch, *column).mapped(folded_category)


def _joined(batch: Transactions, entity: Entity) -> Keys:
    rows = zip(*(_parts(batch, name) for name in entity), strict=True)
    return Keys.of([_SEPARATOR.join(row) if row[0] else None for row in rows])


def _parts(batch: Transactions, name: str) -> list[str]:
    if (name,) in (CARD, MERCHANT):
        return [one or "" for one in (batch.cards if (name,) == CARD else batch.merchants).tolist()]
    return [folded_category(text) if text else "" for text in written(batch, name)]
