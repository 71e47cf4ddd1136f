"""The language of rules: from a condition in a subset of SQL to its evaluators.

Only the nodes that are matched here have a meaning, and no text of a rule is ever run.
"""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple, NoReturn

import numpy as np
from sqlglot import exp

from ...arrays import FLOAT32_MAX
from ...models.data.normalisation import fold
from ...models.data.profiles import CARD, LONGEST_WINDOW, MEASURES, MERCHANT, Counter, Source, seconds_in
from ..profiles.uniques import MOST_MEMBERS
from . import expressions as ex
from .fields import FEATURES, Field, Lookup
from .syntax import RuleError, start_of, suggestion, tree_of

MOST_KEY_COLUMNS = 4

_OPERATORS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_ARITHMETIC: dict[type, Callable[..., Any]] = {
    exp.Add: np.add,
    exp.Sub: np.subtract,
    exp.Mul: np.multiply,
    exp.Div: np.divide,
    exp.Mod: np.fmod,
}
_COUNTERS = {"count": "count", "total": "total_amount", "uniques": "uniques", "frauds": "known_frauds"}
_SHARED = "shared_frauds", "shared_fraud_share", "shared_daily_payments"
_COUNTERS |= {name: name for name in _SHARED}
_USAGE = {
    "count": "count(card_id, '10m')",
    "total": "total(card_id, '1d')",
    "uniques": "uniques(card_id, ip, '1h')",
    "frauds": "frauds(merchant_id, '30d')",
    **{name: f"{name}(merchant_id, '7d')" for name in _SHARED},
    "list": "card_id IN list('staff')",
    "abs": "abs(amount)",
    "coalesce": "coalesce(distance, 0)",
}


class Parsed(NamedTuple):
    """A condition, and all that it reads, each with the place where it is first named."""

    condition: ex.Condition
    fields: Mapping[Field, int]
    lookups: Mapping[Lookup, int]
    counters: Mapping[Counter, int]


@lru_cache(2048)
def parse(text: str) -> Parsed:
    """Raises `RuleError`. Whether its names exist is for `checks` to say."""
    reader = _Reader(text)
    try:
        condition = reader.condition(tree_of(text))
    except RecursionError:
        raise RuleError(text, 0, "The condition is nested too deeply.") from None
    return Parsed(condition, reader.fields, reader.lookups, reader.counters)


class _Reader:
    def __init__(self, text: str) -> None:
        self._text = text
        self.fields: dict[Field, int] = {}
        self.lookups: dict[Lookup, int] = {}
        self.counters: dict[Counter, int] = {}

    def condition(self, node: exp.Expr) -> ex.Condition:
        match node := _bare(node):
            case exp.And():
                return ex.All(tuple(map(self.condition, node.flatten())))
            case exp.Or():
                return ex.any_of(*map(self.condition, node.flatten()))
            case exp.Not():
                return ex.Not(self.condition(node.this))
            case exp.EQ() | exp.NEQ():
                return _negated(self._equality(node.this, node.expression), isinstance(node, exp.NEQ))
            case exp.LT() | exp.LTE() | exp.GT() | exp.GTE():
                return self._comparison(node.this, _OPERATORS[type(node)], node.expression)
            case exp.Between() if not node.args.get("symmetric"):
                bounds = (">=", node.args["low"]), ("<=", node.args["high"])
                return ex.All(tuple(self._comparison(node.this, *bound) for bound in bounds))
            case exp.In():
                return self._membership(node)
            case exp.Like() | exp.ILike():
                field, pattern = self._field(node.this, "text"), self._literal(node.expression)
                like = ex.Like(field, pattern, isinstance(node, exp.ILike) or not field.is_id)
                return _negated(like, bool(node.args.get("negate")))
            case exp.Is(expression=exp.Null() | exp.Boolean()):
                return _negated(self._is(_bare(node.this), node.expression), bool(node.args.get("negate")))
        if not isinstance(node, exp.Column):
            self._refuse(node, "Expected a condition here, such as amount > 100.")
        return ex.Flag(self._field(node, "flag"))

    def _is(self, value: exp.Expr, what: exp.Expr) -> ex.Condition:
        if isinstance(what, exp.Boolean):
            return ex.Is(self.condition(value), what.this)
        return ex.Missing(self._field(value) if isinstance(value, exp.Column) else self._number(value))

    def _equality(self, left: exp.Expr, right: exp.Expr) -> ex.Condition:
        left, right = _bare(left), _bare(right)
        for value, other in ((left, right), (right, left)):
            if isinstance(other, exp.Boolean):
                return _negated(self.condition(value), not other.this)
            if other.is_string and not self._is_time(value):
                return self._among(value, [other])
        if isinstance(left, exp.Column) and isinstance(right, exp.Column):
            first, second = self._field(left), self._field(right)
            if not first.is_number and not second.is_number:
                return ex.SameValue(first, second)
        return self._comparison(left, "=", right)

    def _comparison(self, left: exp.Expr, operator: str, right: exp.Expr) -> ex.Condition:
        first, second = (
            self._moment(one) if one.is_string and self._is_time(other) else self._number(one)
            for one, other in ((left, right), (right, left))
        )
        match first, second:
            case ex.Counted(Counter(measure="uniques")), ex.Constant(bound) if (
                bound + (operator == ">") > MOST_MEMBERS
            ):
                self._refuse(right, f"uniques counts up to {MOST_MEMBERS}, so this is never reached.")
        return ex.Comparison(first, operator, second)

    def _membership(self, node: exp.In) -> ex.Condition:
        if node.expressions:
            return self._among(node.this, list(map(_bare, node.expressions)))
        source = node.args.get("field")
        if not isinstance(source, exp.Anonymous) or source.name.lower() != "list":
            self._refuse(source or node, f"IN takes values in brackets, or a list, as in {_USAGE['list']}.")
        (name,) = self._arguments(source, 1)
        lookup = Lookup(self._field(node.this, "text"), self._literal(name).strip().lower())
        self.lookups.setdefault(lookup, start_of(name))
        return ex.Listed(lookup)

    def _among(self, value: exp.Expr, choices: list[exp.Expr]) -> ex.Condition:
        if choices[0].is_string:
            field = self._field(value, "text")
            texts = {field.compared(self._literal(choice)): choice for choice in choices}
            if "" in texts:
                self._refuse(texts[""], "This stands for no value. Write IS NULL.")
            return ex.TextAmong(field, tuple(texts))
        number, constants = self._number(value), list(map(self._number, choices))
        if len(numbers := [one.value for one in constants if isinstance(one, ex.Constant)]) < len(choices):
            self._refuse(choices[0], "IN takes plain numbers or texts. For anything else, write OR.")
        return ex.NumberAmong(number, tuple(numbers))

    def _number(self, node: exp.Expr) -> ex.Number:
        match node := _bare(node):
            case exp.Literal(is_string=False):
                if not re.fullmatch(r"[0-9]*\.?[0-9]*(e[+-]?[0-9]+)?", node.name, re.I) or node.name == ".":
                    self._refuse(node, "This is not a number.")
                if float(node.name) > FLOAT32_MAX:
                    self._refuse(node, "This number is too large.")
                return ex.Constant(float(node.name))
            case exp.Neg():
                if isinstance(inner := self._number(node.this), ex.Constant):
                    return ex.Constant(-inner.value)
                return ex.Arithmetic(np.negative, (inner,))
            case exp.Column():
                return ex.NumberIn(self._field(node, "number"))
            case exp.Anonymous():
                return self._call(node)
            case exp.Null():
                self._refuse(node, "A comparison with NULL is never true. Write IS NULL or IS NOT NULL.")
        if type(node) not in _ARITHMETIC:
            self._refuse(node, "Expected a number here.")
        return ex.Arithmetic(
            _ARITHMETIC[type(node)], (self._number(node.this), self._number(node.expression))
        )

    def _call(self, node: exp.Anonymous) -> ex.Number:
        if (name := node.name.lower()) in _COUNTERS:
            return ex.Counted(self._counter(node, _COUNTERS[name]))
        if name == "abs":
            return ex.Arithmetic(np.abs, tuple(map(self._number, self._arguments(node, 1))))
        if name == "list":
            self._refuse(node, f"A list follows IN, as in {_USAGE[name]}.")
        if name != "coalesce":
            advice = suggestion(name, _USAGE) or f" Rules have {', '.join(_USAGE)}."
            self._refuse(node, f"There is no such function.{advice}")
        arguments = self._arguments(node, max(len(node.expressions), 2))
        return ex.Arithmetic(ex.coalesce, tuple(map(self._number, arguments)))

    def _counter(self, node: exp.Anonymous, measure: str) -> Counter:
        *of, key, length = self._arguments(node, 3 if measure == "uniques" else 2)
        columns = key.expressions if isinstance(key, exp.Tuple | exp.Array) else [key]
        if not 0 < len(columns) <= MOST_KEY_COLUMNS:
            self._refuse(key, f"A key has 1 to {MOST_KEY_COLUMNS} columns.")
        window = self._literal(length).strip().lower()
        units = "d" if MEASURES[measure].source is Source.OUTCOMES else "mhd"
        if not re.fullmatch(rf"[1-9][0-9]{{0,5}}[{units}]", window):
            examples = "'30d'" if units == "d" else "'10m', '1h' or '7d'"
            self._refuse(length, f"Write this window as a whole number with its unit, such as {examples}.")
        if seconds_in(window) > seconds_in(LONGEST_WINDOW):
            self._refuse(length, f"A window is at most '{LONGEST_WINDOW}'.")
        counter = Counter(tuple(map(self._column, columns)), measure, window, tuple(map(self._column, of)))
        if counter.is_shared and CARD[0] in counter.entity:
            self._refuse(key, "A federation never shares what it knows of cards.")
        self.counters.setdefault(counter, start_of(node))
        return counter

    def _column(self, node: exp.Expr) -> str:
        field = self._field(node)
        is_own = field.is_text or field.is_number
        if is_own != ((field.name,) in (CARD, MERCHANT)):
            self._refuse(node, "Payments are counted by card_id, merchant_id or a feature.")
        return field.name

    def _field(self, node: exp.Expr, used_as: str | None = None) -> Field:
        if not isinstance(node := _bare(node), exp.Column) or isinstance(node.this, exp.Star):
            self._refuse(node, "Expected the name of a field or a feature here.")
        *path, name = (fold(part.name) for part in node.parts)
        is_feature = path[:1] == [FEATURES]
        field = Field(".".join([*path[is_feature:], name]), is_feature)
        if field.is_text and used_as in ("number", "flag"):
            self._refuse(node, f"{field} is text. Compare it with = to a value in single quotes.")
        if field.is_number and used_as in ("text", "flag"):
            self._refuse(node, f"{field} is a number. Compare it with one, without quotes.")
        self.fields.setdefault(field, start_of(node))
        return field

    def _is_time(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and self._field(node) == Field("timestamp")

    def _moment(self, node: exp.Expr) -> ex.Number:
        try:
            moment = datetime.fromisoformat(node.name.strip())
        except ValueError:
            self._refuse(node, "Write a time as '2026-03-01' or '2026-03-01T12:00:00Z'.")
        return ex.Constant(round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))

    def _literal(self, node: exp.Expr) -> str:
        if not (node := _bare(node)).is_string:
            self._refuse(node, "Expected text in single quotes here.")
        return node.name

    def _arguments(self, call: exp.Anonymous, count: int) -> list[exp.Expr]:
        if len(call.expressions) != count:
            self._refuse(call, f"Write it as in {_USAGE[call.name.lower()]}.")
        return list(map(_bare, call.expressions))

    def _refuse(self, node: exp.Expr, problem: str) -> NoReturn:
        raise RuleError(self._text, start_of(node), problem)


def _bare(node: exp.Expr) -> exp.Expr:
    return _bare(node.this) if isinstance(node, exp.Paren) else node


def _negated(condition: ex.Condition, negates: bool) -> ex.Condition:
    return ex.Not(condition) if negates else condition
