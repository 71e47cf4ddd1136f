"""The limits on a message's size and shape, and parsing one within them.

Each limit is checked only where a quick count says that it may be passed.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec
import numpy as np

from ..dead_letters.letter import Refusal
from ..redaction.card_numbers import is_card_number
from .messages import LARGEST_MESSAGE, LONGEST_ID

_T = TypeVar("_T")

DEEPEST = 32
"""The most levels of nested objects and arrays, the message itself included."""
MOST_FEATURES = 2000

SHORTEST_FEATURE = len('"":0,')

_BRACKET, _BRACE = b"[{"
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


def parse(
    decode: Callable[[str], _T], key: bytes | None, value: bytes | None, *, enclosing: bool = False
) -> _T:
    """One record's message, or a `Refusal` with the cause.

    An `enclosing` one holds a transaction that has been accepted, and its key and decision beside it.
    """
    largest = 3 * LARGEST_MESSAGE if enclosing else LARGEST_MESSAGE
    if value is None:
        raise Refusal("tombstone", "The record has no value.")
    if (size := len(value) + len(key or b"")) > largest:
        raise Refusal("oversize", f"It takes {size} bytes; a message may take {largest}.")
    if not enclosing:
        require_shallow(value)
    try:
        # As text, so that the fields we skip are checked too: a review passes them on.
        return decode(value.decode())
    except msgspec.ValidationError as error:
        raise Refusal("invalid", str(error)) from None
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise Refusal("malformed", str(error)) from None


def require_shallow(value: bytes) -> None:
    """Refuse nesting beyond `DEEPEST`.

    Otherwise the limit would be Python's stack, which differs from one reader to the next.
    """
    # Searching is several times quicker than counting, and most messages have two braces.
    if _BRACKET not in value and (
        value.rfind(_BRACE) <= value.find(_BRACE, 1) or value.count(_BRACE) <= DEEPEST
    ):
        return
    signs = np.frombuffer(_STRING.sub(b"", value), np.uint8)
    opening, closing = ((signs == pair[0]) | (signs == pair[1]) for pair in (b"[{", b"]}"))
    if (depth := np.cumsum(opening.astype(np.int32) - closing).max(initial=0)) > DEEPEST:
        raise Refusal("malformed", f"It nests {depth} deep; a message may nest {DEEPEST} deep.")


def require_short_ids(*ids: str | int | None) -> None:
    """Refuse an overlong integer id, which the message's type cannot bound."""
    if max(len(str(one)) for one in ids) > LONGEST_ID:
        raise Refusal("invalid", f"Expected an id of at most {LONGEST_ID} characters.")


def require_no_card_number(amount: float) -> None:
    if is_card_number(f"{abs(amount):.0f}"):
        raise Refusal("invalid", "Expected an amount, got a card number - at `$.amount`")


def require_few_features(value: bytes, most: int) -> None:
    if value.count(b":") > most:
        with suppress(msgspec.ValidationError):
            if (count := len(msgspec.json.decode(value, type=_Featured).features)) > most:
                raise Refusal("oversize", f"It has {count} features; a transaction may have {most}.")


class _Featured(msgspec.Struct):
    features: dict[str, msgspec.Raw]
