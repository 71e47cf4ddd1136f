"""The limits on a message's shape. Each is checked only where a quick count says that it may be passed."""

import re
from contextlib import suppress

import msgspec
import numpy as np

from .card_numbers import is_card_number
from .dead_letters import Refusal
from .messages import LONGEST_ID

DEEPEST = 32
"""Objects and arrays inside each other, the message itself included."""
MOST_FEATURES = 2000

SHORTEST_FEATURE = len('"":0,')

_BRACKET, _BRACE = b"[{"
_STRING = re.compile(rb'"[^"\\]*+(?:\\.[^"\\]*+)*+"?', re.DOTALL)


class _Featured(msgspec.Struct):
    features: dict[str, msgspec.Raw]


def require_shallow(value: bytes) -> None:
    """Or else the limit would be Python's stack, which differs from one reader to the next."""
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
    """For those that are integers, which the message's type cannot bound."""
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
