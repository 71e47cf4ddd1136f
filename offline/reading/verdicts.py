"""Parsing a column of labels by the words that mean fraud, genuine and not known."""

import logging
import re
from collections.abc import Mapping

import numpy as np

from ...arrays import Bools, Floats
from ..spelling import Spelling, word, words
from .sheet import Column, distinct

log = logging.getLogger(__name__)

_UNCLEAR, _SAID_UNKNOWN = -1.0, 2.0
_USUAL = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), 1.0),
    **dict.fromkeys(("0", "false", "f", "no", "n"), 0.0),
    **dict.fromkeys(("", "na", "n/a"), np.nan),
}
_LEADING_CODE = re.compile(r"[a-z]{0,2}\d[\w.]*(?=[\s:])")


def labels(column: Column) -> Floats:
    """1 for fraud, 0 for genuine, NaN where it is not known yet."""
    return read_verdicts(column)[0]


def read_verdicts(column: Column) -> tuple[Floats, Bools]:
    """The labels, and which of them are unknown by --unknown-words."""
    values, places = distinct(column.text())
    given = _given(column.sheet.spelling) if column.name in column.sheet else {}
    known = np.array([_meaning(word(value or ""), given) for value in values.to_pylist()])[places]
    column.refuse(
        known == _UNCLEAR,
        "is not a label such as 1/0, true/false or yes/no. Say what it means with --fraud-words, "
        "--genuine-words or --unknown-words, or name another column with --label.",
    )
    return np.where(known == _SAID_UNKNOWN, np.nan, known), known == _SAID_UNKNOWN


def warn_of_only_frauds(known: Floats, column: Column) -> None:
    if column.text().null_count and (known == 1).any() and not (known == 0).any():
        log.warning(
            'The column "%s" marks only frauds, and an empty label means not known yet. '
            'If the empty ones are genuine, say --genuine-words "".',
            column.name,
        )


def _given(spelling: Spelling) -> dict[str, float]:
    lists = {1.0: spelling.fraud_words, 0.0: spelling.genuine_words, _SAID_UNKNOWN: spelling.unknown_words}
    return {one: meaning for meaning, listed in lists.items() for one in words(listed)}


def _meaning(label: str, given: Mapping[str, float]) -> float:
    """The whole label decides, else its leading code, else the longest word with a closing `*` that fits.

    >>> given = {"10.4": 1.0, "1*": 0.0, "*": 2.0}
    >>> [_meaning(label, given) for label in ("10.4 card-absent fraud", "13.1", "4837", "no")]
    [1.0, 0.0, 2.0, 0.0]
    """
    if label in given or label in _USUAL:
        return given.get(label, _USUAL.get(label, _UNCLEAR))
    if (code := _LEADING_CODE.match(label)) and word(code[0]) in given:
        return given[word(code[0])]
    fitting = [one for one in given if one.endswith("*") and label.startswith(one[:-1])]
    return given[max(fitting, key=len)] if fitting else _UNCLEAR
