"""Schema inference: which features are numeric and which categorical, judged by their cells."""

from collections.abc import Sequence
from enum import Enum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats
from ...models.data.features import Schema
from ...models.data.normalisation import category, fold
from ...stream.redaction import card_numbers
from .ages import why_no_age
from .dates import DATE_OR_TIME, SHORT_YEAR
from .numbers import try_numbers
from .packed import are_packed_dates
from .personal import holds_secrets, is_personal
from .sheet import Column, Sheet, is_number, matches

CARD_NUMBERS = "card numbers are never features"

_STRAY_SHARE = 0.1
"""Up to this share of words among numbers is taken for mistakes, not for a column of categories."""


class _Kind(Enum):
    """Where files disagree on a column, the kind that stands first here wins."""

    CARD_NUMBERS = CARD_NUMBERS
    SECURITY_CODES = "security codes are never kept"
    PERSONAL = "who the cardholder is must not decide, unless you name it in --include"
    NESTED = "nested and binary values are never features"
    DATES = "dates"
    CODES = "codes"
    NUMBERS = "numbers"
    WORDS = "words"
    EMPTY = "no row has a value"


def infer_schema(
    sheets: Sequence[Sheet], names: Sequence[str], codes: Sequence[str], asked: Sequence[str], times: Floats
) -> tuple[Schema, tuple[str, ...], dict[str, str]]:
    """The schema of those of `names` that can be features, the dates among them, and why the others cannot.

    `codes` are categorical, whatever they hold. Those `asked` for may be personal. `times` are the payments'.
    """
    kinds, unfit_dates = {}, {}
    for name in names:
        is_asked = fold(name) in map(fold, asked)
        seen = {_kind(sheet[name], is_code=name in codes, is_asked=is_asked) for sheet in sheets}
        kinds[name] = next(kind for kind in _Kind if kind in seen)
        if kinds[name] is _Kind.DATES and (reason := why_no_age(sheets, name, times, is_asked=is_asked)):
            unfit_dates[name] = reason

    def of(*wanted: _Kind) -> tuple[str, ...]:
        return tuple(name for name in names if kinds[name] in wanted and name not in unfit_dates)

    schema = Schema(numeric=of(_Kind.NUMBERS, _Kind.DATES), categorical=of(_Kind.CODES, _Kind.WORDS))
    left_out = {name: kind.value for name, kind in kinds.items() if name not in schema.names}
    return schema, of(_Kind.DATES), left_out | unfit_dates


def _kind(column: Column, *, is_code: bool, is_asked: bool) -> _Kind:
    stored = column.cells.type
    if pa.types.is_nested(stored) or "binary" in str(stored) or isinstance(stored, pa.BaseExtensionType):
        return _Kind.NESTED
    if holds_secrets(column):
        return _Kind.SECURITY_CODES
    if not pa.types.is_temporal(stored) and _holds_card_numbers(column):
        return _Kind.CARD_NUMBERS
    if not is_asked and is_personal(column):
        return _Kind.PERSONAL
    if pa.types.is_temporal(stored):
        return _Kind.DATES
    if is_code:
        return _Kind.CODES
    if column.cells.null_count == len(column.cells):
        return _Kind.EMPTY
    # Unless the file is known to have such dates, these may be sort codes or numbers.
    if column.sheet.spelling.date_order and _holds_bare_dates(column):
        return _Kind.DATES
    return _Kind.NUMBERS if is_number(column.cells) else _kind_of_text(column)


def _kind_of_text(column: Column) -> _Kind:
    text = column.text()
    written = pc.unique(text).drop_null()
    if 2 * matches(written, DATE_OR_TIME).sum() > len(written):
        return _Kind.DATES
    quoted_digits = column.name in column.sheet.quoted and matches(written, r"\d+").all()
    if quoted_digits or matches(written, r"0\d+").any():
        return _Kind.CODES

    values, strays = try_numbers(column)
    numbers = values[~np.isnan(values)]
    if not strays.any():
        return _Kind.NUMBERS if len(numbers) else _Kind.EMPTY
    few_cells = strays.sum() < len(numbers) and strays.sum() <= max(1, _STRAY_SHARE * len(numbers))
    few_words = len(pc.unique(text.filter(strays))) <= _STRAY_SHARE * len(np.unique(numbers))
    # Reading it as numbers is what names the stray cell.
    return _Kind.NUMBERS if few_cells or few_words else _Kind.WORDS


def _holds_bare_dates(column: Column) -> bool:
    text = column.sample(10_000).text().drop_null()[:200]
    return are_packed_dates(column) or bool(2 * matches(text, SHORT_YEAR).sum() > len(text))


def _holds_card_numbers(column: Column) -> bool:
    sample = {category(str(value)) or "" for value in column.sample(200).cells.to_pylist()}
    return 2 * len(card_numbers.among(sample)) > len(sample) > 0
