"""Why a payment was decided as it was."""

from enum import Enum

_ANY = ("review", "declined", "approved")


class Reason(Enum):
    """In order of precedence: a decision gives the first that holds."""

    # Its name in a decision, the routes that it can have, and whether it doubts the payment's data.
    DEGRADED = "degraded", _ANY, True
    INCOMPLETE = "incomplete", _ANY, True
    UNFAMILIAR = "unfamiliar", _ANY, True
    FUTURE_DATED = "future-dated", _ANY, True
    CAPPED = "capped", ("review", "approved"), False
    UNCERTAIN = "uncertain", ("review",), False
    RESEMBLES_FRAUD = "resembles-fraud", ("review",), False
    AUDIT = "audit", ("review",), False
    CERTAIN = "certain", ("declined", "approved"), False

    def __init__(self, text: str, routes: tuple[str, ...], doubts_data: bool) -> None:
        self.text, self.routes, self.doubts_data = text, routes, doubts_data


DOUBTS_OF_DATA = tuple(reason.text for reason in Reason if reason.doubts_data)
