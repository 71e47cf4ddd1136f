"""Parsing text columns: categories, ids and cards."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Texts
from ...errors import InputError
from ...models.data.normalisation import category
from .sheet import Column, distinct, is_number, matches


def categories(column: Column, spell: Callable[[str], str | None] = str) -> Texts:
    """Each cell as `category` spells it. Equal cells share one string."""
    values, places = distinct(_comparable(column))
    names = (category(value) for value in values.to_pylist())
    return np.array([name and spell(name) for name in names], dtype=object)[places]


def _comparable(column: Column) -> pa.Array:
    """The cells without the marks that their file's format leaves on whole numbers and truth values."""
    if pa.types.is_floating(column.cells.type):
        return pc.if_else(pc.is_nan(column.cells), None, column.cells)
    text = column.text()
    if column.sheet.format != "csv":
        return text
    if column.sheet.may_have_decimal_commas:
        text = pc.replace_substring_regex(text, r"^(-?\d+),0$", r"\1")
    return pc.if_else(
        pc.is_in(text, pa.array(["True", "TRUE", "False", "FALSE"])), pc.ascii_lower(text), text
    )


def ids(column: Column) -> Texts:
    """Ids as written, unless the file has lost their last digits."""
    # Nearly always there is nothing to respell, and a million ids need not pass through Python.
    if pa.types.is_integer(column.cells.type) or not (is_number(column.cells) or _has_fractions(column)):
        values, places = distinct(column.text())
        return np.asarray(values, dtype=object)[places]
    if pa.types.is_floating(column.cells.type):
        rounded = np.abs(np.asarray(column.cells)) >= 2 ** (53 if column.cells.type == pa.float64() else 24)
    else:
        rounded = matches(column.text(), r"\d([.,]\d+)?[eE]\+\d\d|\d[.,]\d+[eE]\d\d")
    if rounded.any():
        # Without the value, which may be most of a card number.
        raise InputError(
            f"{column.place(int(rounded.argmax()))}: the id was stored as a rounded number, "
            "and its last digits are lost. Export the column as text."
        )
    return categories(column)


def _has_fractions(column: Column) -> bool:
    return bool(matches(column.text(), r"-?\d+[.,]\d.*|\d[eE]\+\d+").any())


def replace_card_numbers(values: Texts, replace: Callable[[str], str | None]) -> dict[str, str]:
    """Put tokens into the column, and return what each of them stands for."""
    tokens = {
        value: token
        for value in set(values.tolist())
        if value and (token := replace(value)) and token != value
    }
    if tokens:
        values[:] = [tokens.get(value, value) for value in values.tolist()]
    return {token: value for value, token in tokens.items()}
