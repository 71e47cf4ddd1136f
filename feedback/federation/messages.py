"""The wire protocol between the coordinator and a bank. No field names a file or code."""

from typing import Annotated, Literal

import msgspec

PROTOCOL = 1

Kind = Literal["hello", "ready", "contribute", "wants", "receive", "days", "count", "sum"]

SHARED_DAYS = 90
"""The latest closed days, which are added up and handed out."""
Day = Annotated[int, msgspec.Meta(ge=0, lt=2**20)]
"""In UTC, counted from 1970."""
Days = Annotated[tuple[Day, ...], msgspec.Meta(max_length=SHARED_DAYS)]


class Terms(msgspec.Struct, frozen=True):
    """What both ends must agree on: the charter, the keys and the protocol version."""

    charter: str
    """Its fingerprint."""
    key: str | None = None
    """The fingerprint of the banks' secret key, where updates are encrypted."""
    protocol: int = PROTOCOL
    sharing_key: str | None = None
    """Its fingerprint, where outcomes are shared."""

    def mismatch(self, coordinators: "Terms") -> str | None:
        """
        >>> Terms("5c1f", key="77aa").mismatch(Terms("5c1f"))
        "its key is 77aa, and the coordinator's is none"
        """
        for name in ("protocol", "charter", "key", "sharing_key"):
            if (own := getattr(self, name)) != (other := getattr(coordinators, name)):
                what = name.replace("_", " ")
                return printable(f"its {what} is {own or 'none'}, and the coordinator's is {other or 'none'}")
        return None


class Question(msgspec.Struct, frozen=True):
    """A request from the coordinator to a bank. `number` is the round's."""

    kind: Kind
    terms: Terms
    number: Annotated[int, msgspec.Meta(ge=1, lt=2**31)] = 1
    weights: bytes = b""
    day: Day = 0
    counts: bytes = b""
    """The sum of that day."""


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """A bank's reply to a `Question`."""

    yes: bool = False
    labels: int = 0
    weights: bytes = b""
    lacking: Days = ()
    """The closed days whose sums it wants."""
    countable: Days = ()
    """Of those, the days on which it has payments."""
    counts: bytes = b""
    refusal: str | None = None
    """One of Dubio's own sentences, never the text of an exception."""


def printable(text: str) -> str:
    """The other end's words, made fit for a log or a terminal."""
    return "".join(letter if letter.isprintable() else "?" for letter in text[:200])
