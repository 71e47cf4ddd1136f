"""The clauses that a suggested rule can be made of: what most cases have in common, with round thresholds.

Twenty cases do not show a pattern's edges, and later payments will lie beyond them. So each case is blurred
into several with slightly other numbers, and a threshold that leaves a margin covers more of those.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, product
from typing import Any, NamedTuple, Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc
from scipy.stats import norm

from ...arrays import Bools, Floats
from ...models.data.normalisation import words_of
from ...models.data.profiles import CARD, MERCHANT, Counter
from ...stream.profiles.packing import Keys
from ...stream.profiles.uniques import MOST_MEMBERS
from ...stream.rules.fields import FEATURES, Field
from ...stream.rules.language import parse
from ...stream.rules.syntax import RuleError

COPIES = 16
"""Of each case."""
LEAST_COVER, MOST_USUAL = 0.5, 0.9
"""The shares of the cases that a clause must hit, and of the other payments that it may."""
LEAST_BLUR, LEAST_COUNTER_BLUR = 0.05, 0.2
"""As a share of the value."""
MANY_VALUES, MOST_CHOICES = 50, 3
CLAUSE, ONE_ID = 0.02, 0.08
"""What a clause costs, as a share of the cases, and what naming an id costs, which attackers change."""
COINCIDENCE = 20
"""The odds, before the cases are seen, that a clause has nothing to do with the attack."""

_ROUND = [
    float(f"{digits}e{power}") for power in range(-2, 10) for digits in (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
]
_THRESHOLDS = np.array(sorted([0, *_ROUND, *(-one for one in _ROUND)]))
_NAME_OF_AN_ID = re.compile(r"\b(id|bin|iin|number|no|code|card|account|addr|zip)[0-9]*$")
_TAILS = np.array([0, 0.01, 0.03, 0.08, 0.15, 0.3])
"""The shares of the cases that a threshold may leave out."""
_COUNTS = np.array([2, 3, 4, 5, 8, 10, 15, 20, 30, 50, 100, 200, 500, 1000])


class Clause(NamedTuple):
    """A condition on one column, and where it holds."""

    text: str
    word: str
    """For the rule's name."""
    column: str
    cost: float
    cases: NDArray[Any]  # (cases * COPIES,) truth values, or those as bits
    others: NDArray[Any]  # likewise for the ordinary payments, in time order


@dataclass(frozen=True)
class Column:
    """A field or a counter in the cases, which come first, and in the other payments."""

    name: str
    text: str
    """As a rule writes it."""
    keys: Keys | None
    """Its values as categories. Of a counter, those of its key."""
    numbers: Floats
    counter: Counter | None = None

    @classmethod
    def of(cls, field: Field, keys: Keys, numbers: Floats) -> Self:
        text = f"{FEATURES}." * field.is_feature + _quoted(field.name)
        is_number = np.isfinite(numbers).sum() >= (keys.places >= 0).sum() and len(keys.names) != 2
        is_measured = is_number and bool(np.any(numbers % 1 > 0))
        return cls(field.name, text, None if is_measured else keys, np.where(is_number, numbers, np.nan))

    @classmethod
    def of_counter(cls, counter: Counter, values: Floats, key: "Column") -> Self:
        text = f"{counter.measure}({', '.join([*counter.of, key.text])}, '{counter.window}')"
        return cls(key.name, text, key.keys, values, counter)


def is_id_like(column: Column) -> bool:
    """Whether its values name things, of which there are many. A number may only if its name says so."""
    if (column.name,) in (CARD, MERCHANT):
        return True
    is_named = np.isnan(column.numbers).all() or _NAME_OF_AN_ID.search(words_of(column.name))
    return bool(column.keys and len(column.keys.names) > MANY_VALUES and is_named)


def clauses_of(column: Column, cases: int, ordinary: Bools) -> Iterator[Clause]:
    """The column starts with so many cases, in time order."""
    if not _can_be_written(f"{column.text} IS NULL"):
        return
    has_value = column.keys.places >= 0 if column.keys else np.isfinite(column.numbers)
    stated = has_value & ordinary
    of_values = chain(_equalities(column, cases, ordinary), _ranges(column, cases, ordinary))
    for clauses, among in ((of_values, stated), (_presence(column, has_value, cases, ordinary), ordinary)):
        for clause in clauses:
            if (usual := int(clause.others.sum()) / max(int(among.sum()), 1)) < MOST_USUAL:
                # What is true of most payments may be true of all cases by chance, and not of later ones.
                odds = COINCIDENCE * bdtrc(np.count_nonzero(clause.cases) // COPIES - 1, cases, usual)
                yield clause._replace(cost=clause.cost + (1 - usual) * odds / (1 + odds))


def _presence(column: Column, has_value: Bools, cases: int, ordinary: Bools) -> Iterator[Clause]:
    for word, sql, holds in (
        () if column.counter else (("with", "NOT NULL", has_value), ("no", "NULL", ~has_value))
    ):
        text, name = f"{column.text} IS {sql}", f"{word}-{column.name}"
        yield Clause(text, name, column.text, CLAUSE, holds[:cases].repeat(COPIES), holds[ordinary])


def _equalities(column: Column, cases: int, ordinary: Bools) -> Iterator[Clause]:
    if not column.keys or column.counter or (column.name,) == CARD:  # single cards belong on a list
        return
    names, places = column.keys
    values, counts = np.unique(places[:cases], return_counts=True)
    shared = [
        values[at]
        for at in np.argsort(-counts, stable=True)
        if counts[at] >= max(2, cases / 10) and values[at] >= 0
    ]
    is_one_of_many = len(names) > MANY_VALUES
    for count in range(1, min(len(shared), MOST_CHOICES) + 1):
        texts = sorted("'" + names[value].replace("'", "''") + "'" for value in shared[:count])
        text = f"{column.text} = {texts[0]}" if count == 1 else f"{column.text} IN ({', '.join(texts)})"
        word = column.name.removesuffix("_id") if is_one_of_many or count > 1 else names[shared[0]]
        cost = CLAUSE * (1 + count) / 2 + ONE_ID * is_one_of_many / (1 + ((column.name,) == MERCHANT))
        holds = np.isin(places, shared[:count])
        if _can_be_written(text):
            yield Clause(text, word, column.text, cost, holds[:cases].repeat(COPIES), holds[ordinary])


def _ranges(column: Column, cases: int, ordinary: Bools) -> Iterator[Clause]:
    own, others = column.numbers[:cases], column.numbers[ordinary]
    if np.isfinite(own).mean() < LEAST_COVER or (not column.counter and is_id_like(column)):
        return
    if column.counter:
        blurred = _blurred(_warmed(own, column), LEAST_COUNTER_BLUR, column.text)
        steps = _COUNTS[(MOST_MEMBERS if column.counter.of else np.inf) >= _COUNTS]
        word = f"{column.name.removesuffix('_id')}-velocity"
        for low in steps.tolist():
            text = f"{column.text} >= {low}"
            yield Clause(text, word, column.name, CLAUSE, blurred >= low - 0.5, others >= low)
        return
    if _drifts(own):
        return

    blurred, name = _blurred(own, LEAST_BLUR, column.text), column.text
    known = blurred[np.isfinite(blurred)]
    steps = _THRESHOLDS[_THRESHOLDS % 1 == 0] if not np.any(column.numbers % 1 > 0) else _THRESHOLDS
    below, above = (steps.searchsorted(np.quantile(known, at), "right") for at in (_TAILS, 1 - _TAILS))
    lows, highs = (np.unique(steps.take(at, mode="clip")).tolist() for at in (below - 1, above))
    for low in lows:
        yield Clause(
            f"{name} >= {low:.12g}", f"high-{column.name}", name, CLAUSE, blurred >= low, others >= low
        )
    for high in highs:
        yield Clause(
            f"{name} < {high:.12g}", f"low-{column.name}", name, CLAUSE, blurred < high, others < high
        )
    for low, high in product(lows, highs):
        covered, hits = ((low <= values) & (values <= high) for values in (blurred, others))
        yield Clause(
            f"{name} BETWEEN {low:.12g} AND {high:.12g}", column.name, name, 1.5 * CLAUSE, covered, hits
        )


def _blurred(values: Floats, least: float, seed: str) -> Floats:
    """(cases,) -> (cases * COPIES,), each spread by half of the cases' own spread, on a logarithmic scale."""
    sizes = np.log(abs(values[np.isfinite(values) & (values != 0)]))
    spread = np.subtract(*np.quantile(sizes, [0.75, 0.25])) / 1.35 if len(sizes) else 0
    steps = np.tile(norm.ppf((np.arange(COPIES) + 0.5) / COPIES), (len(values), 1))
    steps = np.random.default_rng(crc32(seed.encode())).permuted(steps, axis=1)
    blurred: Floats = (values[:, None] * np.exp(steps * max(spread / 2, least))).ravel()
    return blurred


def _warmed(counts: Floats, column: Column) -> Floats:
    """No counter stops a source's first payments. If it goes on, its later ones tell what one is worth."""
    assert column.keys
    keys, counts = column.keys.places[: len(counts)], counts.copy()
    values, shares = np.unique(keys, return_counts=True)
    if 2 * len(rows := np.flatnonzero(keys == values[shares.argmax()])) > len(keys):
        first, later = np.array_split(rows, 2)
        counts[first] = np.maximum(counts[first], counts[later].min())
    return counts


def _drifts(values: Floats) -> bool:
    """Whether it follows the clock, as one device's age does. A bound on it would soon be passed."""
    steps = np.diff(values[np.isfinite(values)])
    rises, falls = (steps > 0).sum(), (steps < 0).sum()
    return bool(rises + falls >= 4 and max(rises, falls) >= 0.85 * (rises + falls))


def _quoted(name: str) -> str:
    try:
        is_plain = list(parse(f"{name} IS NULL").fields) == [Field(name)] and name.isidentifier()
    except RuleError:
        is_plain = False
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def _can_be_written(text: str) -> bool:
    try:
        return bool(parse(text))
    except RuleError:
        return False
