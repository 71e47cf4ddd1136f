"""Reading a rule's SQL with sqlglot, within limits, and saying where a mistake lies."""

import re
from collections.abc import Collection
from difflib import get_close_matches

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType

from ...errors import InputError
from ..redaction.card_numbers import mask

LONGEST_CONDITION, DEEPEST_NESTING, MOST_WORDS = 2000, 12, 400

_SIGNS = {*"()[],.+-*/%=<>", "<=", ">=", "<>", "!=", "=="}
_WORDS = {"and", "or", "not", "in", "is", "null", "true", "false", "between", "like", "ilike"}
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff]")
_TYPOGRAPHIC_QUOTE = re.compile("[\u2018\u2019\u201c\u201d]")


class RuleError(InputError):
    """A mistake in a condition. `start` counts characters from 0, for an editor to put its cursor there."""

    def __init__(self, text: str, start: int, problem: str) -> None:
        self.start, self.problem = start, problem
        line, column = text.count("\n", 0, start) + 1, start - text.rfind("\n", 0, start)
        place = f"line {line}, column {column}" if "\n" in text.strip() else f"column {column}"
        near = " ".join(_UNPRINTABLE.sub("?", mask(text[start : start + 80]))[:24].split())
        super().__init__(f'{place}, at "{near}": {problem}' if near else f"{place}: {problem}")


class _Parser(Parser):
    """Takes every call as a plain name with arguments, so that no SQL function gets a meaning by chance."""

    FUNCTIONS = {}  # noqa: RUF012
    FUNCTION_PARSERS = {}  # noqa: RUF012
    NO_PAREN_FUNCTION_PARSERS = {}  # noqa: RUF012

    def _parse_alias(self, this: exp.Expr | None, explicit: bool = False) -> exp.Expr | None:
        """A name that follows a value is a mistake, and is reported as the place of it."""
        return this


def tree_of(text: str) -> exp.Expr:
    if len(text) > LONGEST_CONDITION:
        problem = f"A condition has at most {LONGEST_CONDITION:,} characters. Put many values on a list."
        raise RuleError(text, LONGEST_CONDITION, problem)
    if odd := _UNPRINTABLE.search(text):
        raise RuleError(text, odd.start(), "This character cannot be printed. Delete it.")
    if (masked := mask(text)) != text:
        start = next(place for place, pair in enumerate(zip(text, masked, strict=False)) if len({*pair}) > 1)
        raise RuleError(text[:start], start, "This is a card number. Put it on a list, which keeps a token.")
    if not (tokens := _checked(_tokens(text), text)):
        raise RuleError(text, 0, "The condition is empty.")
    try:
        (tree,) = _Parser().parse(tokens, text)
    except ParseError as error:
        problem = "This cannot be read. Is a value, an operator or AND missing?"
        raise RuleError(text, _place(error, tokens), problem) from None
    except RecursionError:
        raise RuleError(text, 0, "The condition is nested too deeply.") from None
    assert tree
    return tree


def start_of(node: exp.Expr) -> int:
    """Only names and literals know their places, so a node starts at the first that it or its parent has."""
    starts = [part.meta["start"] for part in node.walk() if "start" in part.meta]
    return min(starts) if starts else start_of(node.parent) if node.parent else 0


def suggestion(name: str, known: Collection[str], likeness: float = 0.6) -> str:
    """A sentence with a leading space, or nothing.

    >>> suggestion("amout", ["amount", "count"]), suggestion("x", ["amount"])
    (' Did you mean "amount"?', '')
    """
    return "".join(f' Did you mean "{near}"?' for near in get_close_matches(name, known, 1, likeness))


def _tokens(text: str) -> list[Token]:
    try:
        return sqlglot.tokenize(text)
    except SqlglotError:
        start = max(map(text.rfind, ("'", '"', "/*")), default=0)
        raise RuleError(text, max(start, 0), "A quote or a comment is not closed.") from None


def _checked(tokens: list[Token], text: str) -> list[Token]:
    """Only the language's signs pass, and SQL's other keywords become names, as in `limit > 500`."""
    opened: list[Token] = []
    if len(tokens) > MOST_WORDS:
        raise RuleError(
            text, tokens[MOST_WORDS].start, f"A condition has at most {MOST_WORDS} words and signs."
        )
    for token in tokens:
        word = token.text.lower()
        if token.token_type in (TokenType.STRING, TokenType.IDENTIFIER, TokenType.NUMBER):
            continue
        if _TYPOGRAPHIC_QUOTE.search(word):
            raise RuleError(text, token.start, "Write text between plain quotes, as in 'online'.")
        if word.isidentifier() and text[token.start : token.end + 1].lower() == word:
            token.token_type = token.token_type if word in _WORDS else TokenType.VAR
        elif word not in _SIGNS:
            raise RuleError(text, token.start, "Rules do not have this. See docs/reference/rules.md.")
        elif word in "([":
            opened.append(token)
            if len(opened) > DEEPEST_NESTING:
                raise RuleError(text, token.start, f"Brackets nest at most {DEEPEST_NESTING} deep.")
        elif word in ")]" and (not opened or opened.pop().text + word not in ("()", "[]")):
            raise RuleError(text, token.start, "This bracket closes none.")
    if opened:
        raise RuleError(text, opened[-1].start, "This bracket is not closed.")
    return tokens


def _place(error: ParseError, tokens: list[Token]) -> int:
    where = error.errors[0]["line"], error.errors[0]["col"]
    return next((token.start for token in tokens if (token.line, token.col) == where), 0)
