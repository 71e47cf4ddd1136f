"""Reasons: why a payment took its route, and what each implies for the rest of Dubio."""

from enum import Flag, StrEnum, auto
from typing import Self

_ANY = ("review", "declined", "approved", "challenge")


class Trait(Flag):
    """What a reason says about its payment. Code asks for a trait, and so need not list reasons."""

    NONE = 0
    FORCED = auto()
    """The data is in doubt, so a review does not depend on the model's uncertainty."""
    UNFIT_TO_TRAIN = auto()
    """The inputs do not describe the payment, so no model learns from it."""
    CONFIDENT = auto()
    """Neither the data nor the score is in doubt. Any review has another cause."""


class Reason(StrEnum):
    """The `reason` of a decision. They stand in order of precedence: a decision gives the first that holds.

    >>> Reason.AUDIT == "audit", Reason.having(Trait.UNFIT_TO_TRAIN)
    (True, ['degraded', 'incomplete'])
    """

    RULE = "rule", "Rule", _ANY, Trait.NONE
    DEGRADED = "degraded", "Broken feed", _ANY, Trait.FORCED | Trait.UNFIT_TO_TRAIN
    INCOMPLETE = "incomplete", "Incomplete", _ANY, Trait.FORCED | Trait.UNFIT_TO_TRAIN
    UNFAMILIAR = "unfamiliar", "Unfamiliar", _ANY, Trait.FORCED
    FUTURE_DATED = "future-dated", "Future-dated", _ANY, Trait.FORCED
    CAPPED = "capped", "Decline capped", ("review", "approved"), Trait.NONE
    UNCERTAIN = "uncertain", "Uncertain", ("review", "challenge"), Trait.NONE
    RESEMBLES_FRAUD = "resembles-fraud", "Resembles fraud", ("review",), Trait.CONFIDENT
    AUDIT = "audit", "Spot check", ("review",), Trait.CONFIDENT
    CERTAIN = "certain", "Certain", ("declined", "approved"), Trait.CONFIDENT

    caption: str
    """Its name in the console."""
    routes: tuple[str, ...]
    """The routes that a decision with this reason can take."""
    traits: Trait

    def __new__(cls, text: str, caption: str, routes: tuple[str, ...], traits: Trait) -> Self:
        reason = str.__new__(cls, text)
        reason._value_, reason.caption, reason.routes, reason.traits = text, caption, routes, traits
        return reason

    @classmethod
    def having(cls, trait: Trait) -> list[str]:
        """The reasons with this trait, as decisions spell them."""
        return [reason.value for reason in cls if trait in reason.traits]
