"""The entities that stored payments name: their card and merchant, devices, addresses and the like."""

import re
from collections.abc import Sequence
from functools import lru_cache

import pyarrow as pa

from ...arrays import Ints
from ...models.data.normalisation import fold, is_named_like_an_id, words_of
from ...models.data.profiles import CARD, MEASURES, MERCHANT
from ...stream.batches import TIME
from ...stream.codecs.scored import FEATURE, KEPT
from ...stream.profiles.packing import Keys
from ...stream.sent import folded_category
from .derived.index import trimmed
from .sent_features import kept_objects, read_rows
from .storage.parts import File, conformed, take

IDS = (*CARD, *MERCHANT)
"""The entities that are no features. Only their values are case-sensitive."""

_PROFILE = re.compile(rf"derived\.(.+?)_({'|'.join(MEASURES)})(_|$)")
_AT_ONCE = 8192


@lru_cache(4096)
def names_an_entity(feature: str) -> bool:
    """
    >>> [names_an_entity(name) for name in ("device_id", "shippingAddress", "channel")]
    [True, True, False]
    """
    return is_named_like_an_id(feature) or words_of(feature).rpartition(" ")[2] in ("addr", "address")


def as_compared(field: str, value: str) -> str:
    return value.strip() if field in IDS else folded_category(value)


def entities_of(file: File, rows: Ints) -> dict[str, Keys]:
    """By folded name: the `IDS`, the features that are named like an id, and those that have profiles."""
    stored = file.schema.names
    sent = {name.removeprefix(FEATURE) for name in stored if name.startswith(FEATURE)}
    if KEPT in stored:
        kept = take(file, [KEPT], rows)[0].drop_null()
        for start in range(0, len(kept), _AT_ONCE):
            sent.update(*kept_objects(kept[start : start + _AT_ONCE]))
    profiled = {column for one in map(_PROFILE.match, stored) if one for column in one[1].split("+")}
    features = {fold(name) for name in sent if name in profiled or names_an_entity(name)}
    return values_of(file, rows, [*IDS, *sorted(features.difference(IDS))])


def values_of(file: File, rows: Ints, fields: Sequence[str]) -> dict[str, Keys]:
    """As `keys_of` gives them."""
    names = {field: field if field in IDS else FEATURE + field for field in fields}
    columns = pa.schema(dict.fromkeys(names.values(), pa.string()) | {"timestamp": TIME})
    table = conformed(read_rows(file, rows, columns), columns)
    written = {field: Keys.of(trimmed(table[name]).to_pylist()) for field, name in names.items()}
    return {field: keys if field in IDS else keys.mapped(folded_category) for field, keys in written.items()}
