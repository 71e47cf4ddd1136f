"""Schema inference for a ledger: the features that models have read, and those that were only kept."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from ..arrays import Floats
from ..errors import InputError
from ..feedback.ledger.ledger import Ledger
from ..feedback.ledger.sent_features import is_feature, kept_objects
from ..feedback.ledger.storage.parts import File, take
from ..models.bundle import Contract
from ..models.data.features import Schema
from ..models.data.normalisation import category, fold
from ..models.data.roles import Roles
from ..stream.codecs.limits import MOST_FEATURES
from ..stream.codecs.scored import FEATURE, KEPT
from ..stream.currencies import ORIGINAL_CURRENCY
from ..stream.redaction.tokens import TOKEN
from .history import IGNORED
from .options import Reading
from .reading.kinds import CARD_NUMBERS, infer_schema
from .reading.naming import is_known_code
from .reading.sheet import Sheet, listed
from .spelling import Spelling, names

SAMPLE = 20_000
"""Rows by which the kinds of the kept features are judged."""
FEWEST_VALUES = 5
"""In the sample. A name with fewer is taken for a stray."""

_AS_IN_MESSAGES = Roles(
    id="transaction_id", time="timestamp", amount="amount", currency="currency", label="is_fraud"
)


def ledger_columns(
    ledger: Ledger, reading: Reading, champion: Contract | None
) -> tuple[Contract, dict[str, str]]:
    """The roles and features to read, and why others are left out. The champion's keep their kinds."""
    roles, tables = champion.roles if champion else _AS_IN_MESSAGES, (ledger.scored, ledger.supplements)
    files = [partial(table.storage.open, part) for table in tables for part in table.parts()]
    known = champion.schema if champion else Schema()
    zone = reading.time_zone or roles.time_zone
    cells, times = _kept_sample(files, known)
    is_numeric = {name: name in known.numeric for name in known.names if name not in roles.filled}
    is_numeric |= _stored_kinds(files, [*known.names, *cells, ORIGINAL_CURRENCY])

    spellings = {fold(name): name for name in (*roles.ignore, *cells, *is_numeric)}

    def given(flag: str) -> list[str]:
        if absent := [name for name in names(getattr(reading, flag)) if fold(name) not in spellings]:
            raise InputError(
                f"The ledger has no feature {listed(absent)}, which --{flag} names. "
                f"It has {listed([*is_numeric, *cells]) or 'none'}."
            )
        return [spellings[fold(name)] for name in names(getattr(reading, flag))]

    asked, codes = given("include"), given("categorical")
    ignored = [name for name in roles.ignore if fold(name) not in map(fold, [*asked, *codes])]
    left_out = {spellings[fold(name)]: IGNORED for name in (*ignored, *given("ignore"))}
    left_out |= {name: CARD_NUMBERS for name in cells if _holds_tokens(cells[name])}
    new = [name for name in cells if name not in left_out]
    codes += filter(is_known_code, new)
    sheets = [_sheet(cells, replace(reading, time_zone=zone))] if cells else []
    inferred, dates, unfit = infer_schema(sheets, new, codes, [*asked, *codes], times)
    left_out |= unfit
    is_numeric |= {name: name in inferred.numeric for name in inferred.names}

    features = [name for name in is_numeric if name not in left_out]
    numeric = tuple(name for name in features if is_numeric[name] and name not in codes)
    roles = replace(
        roles,
        label=roles.label or _AS_IN_MESSAGES.label,
        categorical=tuple(dict.fromkeys([*roles.categorical, *codes])),
        ignore=tuple(left_out),
        time_zone=zone,
        dates=(*roles.dates, *dates),
        filled=(),
        keys=(),
    )
    schema = Schema(numeric, tuple(name for name in features if name not in numeric))
    return Contract(roles=roles, schema=schema, derived=(), currency=None, label_delay=0), left_out


def _stored_kinds(files: Sequence[Callable[[], File]], others: Sequence[str]) -> dict[str, bool]:
    """For each further feature with a column of its own, whether it was last read as a number."""
    stored = {
        fold(column.name.removeprefix(FEATURE)): column
        for opened in files
        for column in opened().schema
        if is_feature(column)
    }
    taken = set(map(fold, others))
    return {
        column.name.removeprefix(FEATURE): column.type != pa.string()
        for key, column in stored.items()
        if key not in taken
    }


def _kept_sample(files: Sequence[Callable[[], File]], known: Schema) -> tuple[dict[str, list[Any]], Floats]:
    """The kept features that are not `known`, from rows all over the ledger, and those rows' times."""
    counts = {opened: len(_kept_rows(opened())) for opened in files}
    every, skipped = sum(counts.values()) // SAMPLE + 1, 0
    objects: list[dict[str, Any]] = []
    times: list[int] = []
    for opened in filter(counts.__getitem__, counts):
        rows = _kept_rows(opened())
        some, skipped = rows.take(np.arange(-skipped % every, len(rows), every)), skipped + len(rows)
        objects += kept_objects(some[KEPT])
        times += some["timestamp"].cast(pa.int64()).to_pylist()

    spellings: dict[str, list[str]] = {}
    taken = set(map(fold, known.names))
    for name, count in Counter(name for one in objects for name in one).most_common(MOST_FEATURES):
        if count >= FEWEST_VALUES and fold(name) not in taken:
            spellings.setdefault(fold(name), []).append(name)
    columns = {
        written[0].strip(): [next((one[name] for name in written if name in one), None) for one in objects]
        for _, written in sorted(spellings.items())
    }
    return columns, np.array(times, np.float64)


def _sheet(columns: Mapping[str, list[Any]], spelling: Spelling) -> Sheet:
    return Sheet(
        source="The ledger",
        format="typed",
        table=pa.table(
            {name: pa.array(map(category, cells), pa.string()) for name, cells in columns.items()}
        ),
        locate=lambda row: f"sampled row {row + 1}",
        quoted=frozenset(name for name, cells in columns.items() if str in map(type, cells)),
        declared=frozenset(columns),
        spelling=spelling,
    )


def _kept_rows(file: File) -> pa.Table:
    if KEPT not in file.schema.names:
        return pa.table({})
    return take(file, ["timestamp", KEPT], np.arange(file.starts[-1])).drop_null()


def _holds_tokens(cells: Sequence[Any]) -> bool:
    stated = [str(cell) for cell in cells if cell is not None]
    return 2 * sum(TOKEN.fullmatch(cell) is not None for cell in stated) > len(stated)
