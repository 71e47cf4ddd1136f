"""Why a request gets no decision."""

import re

from msgspec import Struct

from ..stream.dead_letters.letter import DeadLetter
from ..stream.redaction.card_numbers import mask

_STATUSES = {"oversize": 413, "invalid": 422}
_PLACE, _MISSING = re.compile(r" - at `[$][.]([^`]+)`"), re.compile(r"missing required field `([^`]+)`")


class Problem(Struct, frozen=True, omit_defaults=True):
    """The body of every response but 200."""

    status: int
    detail: str
    field: str | None = None

    @classmethod
    def of(cls, letter: DeadLetter) -> "Problem":
        detail = mask(letter.detail[:1000])
        field = ".".join(found[1] for found in (_PLACE.search(detail), _MISSING.search(detail)) if found)
        return cls(_STATUSES.get(letter.cause, 400), detail, field or None)


CONFLICT = Problem(409, "This id was sent before, for a transaction that differs.", "transaction_id")
UNKNOWN_ID = Problem(404, "No decision of the last day has this id.")
BEING_DECIDED = Problem(503, "This id is taken, and its decision is not at hand yet. Try again.")
NO_REDIS = Problem(503, "Redis is away, and this replica has not answered that id. Try again.")
OVERLOADED = Problem(503, "This replica has more requests than it can answer in time. Try another.")
UNRECORDED = Problem(503, "Neither Kafka nor this replica's disk can record the answer. Try again.")
