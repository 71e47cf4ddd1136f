"""What can be done with a payment, as codes in a column."""

from enum import IntEnum
from typing import Literal

Then = Literal["approve", "decline", "challenge", "review"]
"""What a rule or a list may ask for."""
Stop = Literal["decline", "challenge"]
"""The actions that hold a payment up."""


class Action(IntEnum):
    """In order of precedence among rules. A review is a route, so only a rule has it for its action."""

    APPROVE = 0
    DECLINE = 1
    CHALLENGE = 2
    REVIEW = 3


APPROVE, DECLINE, CHALLENGE, REVIEW = map(int, Action)
"""For comparing with columns: NumPy takes several times as long over a member of an enum."""
ACTION_NAMES = tuple(action.name.lower() for action in Action)
NO_RULE = -1
"""In a column of the rules' actions."""
