"""The columns that may make up an entity, and the statistics that are tried for one."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from ...arrays import Floats, Ints
from ...errors import InputError
from ...models.bundle import Contract
from ...models.data.normalisation import fold, is_named_like_an_id
from ...models.data.profiles import CARD, MERCHANT, Entity, Statistic, over
from ...stream.batches import Transactions
from ...stream.profiles.entities import keys_of
from ...stream.profiles.packing import Keys
from ...stream.sent import numbers_of
from ..history import History
from ..spelling import names as listed

MOST_DECLARED, MOST_COLUMNS = 16, 8
LARGEST_CODE = 2**24
"""A feature's number is a float32, which tells no larger ones apart."""
FEWEST_IDS = 100
MOSTLY_DISTINCT = 0.2

_LATITUDE = re.compile(r"latitude|(?<![a-z])lat(?![a-z])")


def declared_entities(written: Sequence[str], history: History) -> list[Entity]:
    """Those of `--entity`, where + joins the columns of one, with each column as a message names it."""
    roles, batch = history.roles, history.transactions
    known = {fold(name): name for name in batch.features.schema.names}
    for column, (name,) in ((roles.card, CARD), (roles.merchant, MERCHANT)):
        known |= dict.fromkeys([fold(column), name], name) if column else {}
    left_out = {fold(name): why for name, why in history.left_out.items()}

    def column_of(name: str, entity: str) -> str:
        if not (column := known.get(fold(name))):
            why = f"is left out, for {left_out[fold(name)]}" if fold(name) in left_out else "is no feature"
            raise InputError(f'--entity {entity}: "{name.strip()}" {why}. `dubio inspect` lists the columns.')
        if (
            column in batch.features.schema.numeric
            and (np.abs(numbers_of(batch, column)) > LARGEST_CODE).any()
        ):
            raise InputError(f'--entity {entity}: "{column}" has long numbers. Name it in --categorical too.')
        return column

    entities = []
    for entity in (one for text in written for one in ([text] if fold(text) in known else listed(text))):
        names = [entity] if fold(entity) in known else entity.split("+")
        entities.append(tuple(dict.fromkeys(column_of(name, entity) for name in names)))
    if len(entities) > MOST_DECLARED or max(map(len, entities), default=0) > MOST_COLUMNS:
        raise InputError(f"--entity takes at most {MOST_DECLARED} entities, of {MOST_COLUMNS} columns each.")
    return list(dict.fromkeys(entities))


def id_columns(batch: Transactions) -> list[str]:
    """The features that have many values, and are named like ids or seldom repeat one."""
    found = []
    for name in _code_columns(batch):
        is_named = is_named_like_an_id(name)
        if is_named or name in batch.features.schema.categorical:
            names, places = _keys(batch, name)
            if len(names) > FEWEST_IDS and (is_named or len(names) > MOSTLY_DISTINCT * (places >= 0).sum()):
                found.append(name)
    return found


def coded_columns(batch: Transactions, contract: Contract) -> dict[str, Ints]:
    """The ids, categories and whole numbers that tell some rows apart, as integer codes."""
    names = [
        *CARD * bool(contract.roles.card),
        *MERCHANT * bool(contract.roles.merchant),
        *_code_columns(batch),
    ]
    columns = {name: _keys(batch, name).places for name in names}
    return {name: codes for name, codes in columns.items() if codes.min() < codes.max()}


def groups_of(entity: Entity, contract: Contract, ids: Sequence[str]) -> dict[str, tuple[Statistic, ...]]:
    """By what they tell, the statistics of an entity that are kept or dropped together."""
    groups = {
        "outcomes": (
            *over(entity, "frauds", "7d 30d 90d"),
            *over(entity, "fraud_risk", "7d 30d 90d"),
            *over(entity, "daily_payments", "90d"),
        ),
        "traffic": (
            *over(entity, "count", "1h 1d 7d"),
            *over(entity, "seconds_since_last"),
            *over(entity, "seconds_since_first"),
        ),
        "amounts": (
            *over(entity, "total_amount", "1d"),
            *over(entity, "amount_spread"),
            *over(entity, "amount_over_usual"),
        ),
    }
    for column in ids if entity == CARD or not contract.roles.card else CARD:
        if column not in entity:
            groups[f"distinct {column}"] = over(entity, "uniques", "1h 1d 7d", column)
    if entity == CARD or not contract.roles.card:
        for pair in coordinates(contract.schema.numeric):
            moves = (Statistic(entity, measure, of=pair) for measure in ("km_from_last", "kmh_from_last"))
            groups[f"travel by {pair[0]}"] = tuple(moves)
    return groups


def coordinates(names: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Pairs of columns whose names differ only in saying latitude and longitude.

    >>> list(coordinates(["merch_lat", "merch_long", "late", "Latitude", "Longitude"]))
    [('merch_lat', 'merch_long'), ('Latitude', 'Longitude')]
    """
    by_words = {re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(): name for name in names}
    for words, name in by_words.items():
        twins = (_LATITUDE.sub(word, words) for word in ("longitude", "long", "lon", "lng"))
        if _LATITUDE.search(words) and (twin := next(filter(None, map(by_words.get, twins)), None)):
            yield name, twin


def _code_columns(batch: Transactions) -> list[str]:
    schema = batch.features.schema
    whole = (name for name in schema.numeric if _are_codes(numbers_of(batch, name)))
    # These two would share their features' names with the card and the merchant.
    return [name for name in (*whole, *schema.categorical) if name not in ("card", "merchant")]


def _are_codes(values: Floats) -> bool:
    return not ((values % 1 > 0) | (np.abs(values) > LARGEST_CODE)).any()


def _keys(batch: Transactions, name: str) -> Keys:
    return keys_of(batch[:], (name,))  # on a view, whose cache is not kept
