"""The trade-off between the review rate and the errors that are left to automatic decisions."""

from dataclasses import dataclass
from typing import Self

from ...arrays import Bools, Floats
from .counting import predicts_fraud, ratio


@dataclass(frozen=True)
class Portion:
    """Some payments out of a whole, by count and by amount."""

    count: int
    share: float | None
    amount: float
    amount_share: float | None

    @classmethod
    def of(cls, part: Bools | Floats, whole: Bools | slice, amounts: Floats) -> Self:
        """`part` may give each payment's chance to belong to it."""
        # A refund is not spending, and must not cancel a loss.
        spending = amounts.clip(min=0)
        count, amount = float(part.sum()), float((spending * part).sum())
        share = ratio(count, len(spending[whole]))
        return cls(round(count), share, amount, ratio(amount, spending[whole].sum()))


@dataclass(frozen=True)
class Routing:
    """The reviews of one way of routing, and the errors that no investigator sees."""

    reviewed: Portion  # of all payments
    missed_fraud: Portion  # approved automatically, of all fraud
    false_declines: Portion  # declined automatically, of all genuine payments

    @classmethod
    def count(cls, is_fraud: Bools, amounts: Floats, *, reviewed: Bools, declined: Bools | Floats) -> Self:
        return cls(
            reviewed=Portion.of(reviewed, slice(None), amounts),
            missed_fraud=Portion.of((is_fraud & ~reviewed) * (1 - declined), is_fraud, amounts),
            false_declines=Portion.of((~is_fraud & ~reviewed) * declined, ~is_fraud, amounts),
        )


def trade_off(
    is_fraud: Bools, amounts: Floats, probability: Floats, entropy: Floats, thresholds: list[float]
) -> dict[float, Routing]:
    """For each threshold: review what has more entropy, and decide the rest by the likelier class."""
    declined = predicts_fraud(probability)
    return {t: Routing.count(is_fraud, amounts, reviewed=entropy > t, declined=declined) for t in thresholds}
