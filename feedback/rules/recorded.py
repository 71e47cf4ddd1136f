"""The ledger's rows as the scorer read them, for the scorer's own evaluator and profiles."""

from collections.abc import Collection
from functools import cache

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ... import clock
from ...arrays import Bools, Floats, Ints, Texts
from ...models.data.features import Features, Schema
from ...models.data.normalisation import fold
from ...models.data.profiles import CARD, MERCHANT, Entity
from ...stream.batches import Transactions
from ...stream.codecs.scored import FEATURE, KEPT
from ...stream.profiles.entities import keys_of
from ...stream.rules.fields import IDS, NUMBERS, TEXTS, Field
from ..ledger.scan import Chunk
from ..ledger.sent_features import kept_objects

DERIVED = "derived."
SAMPLE = 2000
"""Rows of a chunk in which the names of kept features are looked for."""

_CHANGED_BY_FOLDING = r"[^!-~]|^-?(0[0-9]+|[0-9]+[.e][0-9e+-]+)$|^(true|false|null|nan|#n/a|\\n|)$"
"""It matches every lower-case value that may be compared as another, and few ids."""


def columns_of(chunk: Chunk, prefix: str) -> dict[str, str]:
    """Those that start so, by the folded rest of their names."""
    if prefix not in chunk.cache:
        names = (name for name in chunk.schema.names if name.startswith(prefix))
        chunk.cache[prefix] = {fold(name.removeprefix(prefix)): name for name in names}
    columns: dict[str, str] = chunk.cache[prefix]
    return columns


def feature_names(chunk: Chunk, rows: Ints | None = None) -> set[str]:
    """Those with a column, and the kept ones of these rows, or of a sample that includes the latest."""
    kept = (chunk[KEPT] if rows is None else chunk[KEPT].take(rows)).drop_null()
    some = pa.chunked_array([kept[:: len(kept) // SAMPLE + 1], kept[-SAMPLE:]])
    return {*columns_of(chunk, FEATURE), *map(fold, set().union(*kept_objects(some)))}


def is_sent(chunk: Chunk, field: Field) -> bool:
    """Whether the name stands for a feature of the message."""
    return field.is_feature or field.name not in (*TEXTS, *NUMBERS, *columns_of(chunk, DERIVED))


def key_fields(columns: Entity) -> list[Field]:
    return [Field(name, (name,) not in (CARD, MERCHANT)) for name in columns]


def numbers(chunk: Chunk, name: str, rows: Ints) -> Floats:
    """In the type that they were recorded in, for a float32 is compared as one. NaN where there is none."""
    column = chunk[name].take(rows)
    floats = column if pa.types.is_floating(column.type) else column.cast(pa.float64())
    values: Floats = floats.to_numpy(zero_copy_only=False)
    return values


def are_backfill(chunk: Chunk) -> Bools:
    marks: Bools = chunk["backfill"].cast(pa.bool_()).fill_null(False).to_numpy(zero_copy_only=False)
    return marks


def decided_at(chunk: Chunk, rows: Ints) -> Ints:
    """It stands in for the time of sending. Backfill counts as sent now."""
    times: Ints = chunk["decided_at"].take(rows).cast(pa.int64()).fill_null(clock.now()).to_numpy()
    return times


def transactions(chunk: Chunk, rows: Ints, fields: Collection[Field]) -> Transactions:
    """With their times and amounts, these fields, and no other values."""
    own = {field.name for field in fields if not field.is_feature}
    features, stored = {f.name for f in fields if is_sent(chunk, f)}, columns_of(chunk, FEATURE)
    there = sorted(features & stored.keys())
    numeric = tuple(name for name in there if pa.types.is_floating(chunk.schema.field(stored[name]).type))
    schema = Schema(numeric, tuple(name for name in there if name not in numeric))
    matrices = (
        np.empty((len(rows), len(numeric)), np.float32),
        np.empty((len(rows), len(there) - len(numeric)), object),
    )
    for place, name in enumerate(schema.numeric):
        matrices[0][:, place] = numbers(chunk, stored[name], rows)
    for place, name in enumerate(schema.categorical):
        matrices[1][:, place] = _texts(chunk, stored[name], rows)

    nothing: Texts = np.broadcast_to(np.array(None), len(rows))
    texts = {name: _texts(chunk, name, rows) if name in own else nothing for name in (*IDS, "currency")}
    return Transactions(
        ids=texts["transaction_id"],
        times=chunk.times[rows],
        amounts=numbers(chunk, "amount", rows),
        currencies=texts["currency"],
        cards=texts["card_id"],
        merchants=texts["merchant_id"],
        features=Features(schema, *matrices),
        original_amounts=numbers(chunk, "original_amount", rows) if "original_amount" in own else None,
        original_currencies=_texts(chunk, "original_currency", rows) if "currency" in own else None,
        kept=_texts(chunk, KEPT, rows) if features - stored.keys() else None,
    )


def compared(chunk: Chunk, field: Field) -> pa.Array:
    """An id or a sent feature in all rows, as `keys_of` has it. Only unusual values take steps of Python."""
    if field.is_id:
        return chunk[field.name].cast(pa.string())
    if column := columns_of(chunk, FEATURE).get(field.name):
        stored = chunk[column]
        written = pc.add(stored, pa.scalar(0, stored.type)) if pa.types.is_floating(stored.type) else stored
        values = pc.ascii_lower(written.cast(pa.string()))
        odd = pc.match_substring_regex(values, _CHANGED_BY_FOLDING).fill_null(False)
    else:
        kept = pc.ascii_lower(chunk[KEPT].cast(pa.string()))
        pointer = "/" + field.name.replace("~", "~0").replace("/", "~1")
        values = _computed("json_extract_string(c0, ?)", [kept], pointer)
        # Without a value, the name may yet be there in another spelling.
        word = field.name.partition(" ")[0] if field.name.isascii() else ""
        odd = pc.match_substring_regex(values, _CHANGED_BY_FOLDING)
        odd = pc.coalesce(odd, pc.match_substring(kept, word), False) if odd.null_count else odd
    if not len(rows := pc.indices_nonzero(odd).to_numpy().astype(np.int64)):
        return values
    names, places = keys_of(transactions(chunk, rows, [field]), (field.name,))
    return pc.replace_with_mask(
        values, odd, pa.array(names, pa.string()).take(pa.array(places, mask=places < 0))
    )


def key_hashes(chunk: Chunk, entity: Entity) -> tuple[NDArray[np.uint64], Bools]:
    """A hash of each row's value of the entity, and which rows have a value."""
    if entity not in chunk.cache:
        columns = [compared(chunk, field) for field in key_fields(entity)]
        hashes = _computed(f"hash({', '.join(f'c{at}' for at in range(len(columns)))})", columns)
        chunk.cache[entity] = hashes.to_numpy(), columns[0].is_valid().to_numpy(zero_copy_only=False)
    found: tuple[NDArray[np.uint64], Bools] = chunk.cache[entity]
    return found


def _texts(chunk: Chunk, name: str, rows: Ints) -> Texts:
    """Equal values share one string."""
    encoded = chunk[name].take(rows).cast(pa.string()).dictionary_encode()
    texts: Texts = np.array([*encoded.dictionary.to_pylist(), None], object)[encoded.indices.fill_null(-1)]
    return texts


def _computed(expression: str, columns: list[pa.Array], *values: str) -> pa.Array:
    """By DuckDB, which calls the columns c0, c1 and so on."""
    with _database().cursor() as cursor:
        cursor.register("given", pa.table({f"c{at}": column for at, column in enumerate(columns)}))
        return (
            cursor.sql(f"SELECT {expression} FROM given", params=values).to_arrow_table()[0].combine_chunks()
        )


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
