"""How far a shadow and the live scorers agree, and how each fared on the labels so far."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

from msgspec import Struct
from msgspec.structs import replace

from ...models.policy.reasons import Reason, Trait

ROUTES = ("approved", "review", "declined")


class Stance(NamedTuple):
    """One side's decision on a transaction: the live scorer's, or the shadow's."""

    route: str
    action: str
    reason: str
    model_version: str
    policy_version: str

    @property
    def declines(self) -> bool:
        return self.action == "decline"

    @property
    def challenges(self) -> bool:
        return self.action == "challenge"

    @property
    def unaudited_route(self) -> str:
        return self.route if self.reason != Reason.AUDIT else "declined" if self.declines else "approved"


class Cell(NamedTuple):
    """A group of transactions with the same decisions and label. A side that did not decide them is None."""

    live: Stance | None
    shadow: Stance | None
    is_fraud: bool | None
    transactions: int
    amount: float


@dataclass
class Volume:
    """A count of transactions, and their total amount."""

    transactions: int = 0
    amount: float = 0

    def add(self, cell: Cell) -> None:
        self.transactions += cell.transactions
        self.amount = round(self.amount + cell.amount, 6)


class Side(Struct, frozen=True, omit_defaults=True):
    """One side's decisions on the transactions that both decided. Outcomes go by the `action`.

    A challenged payment is counted apart, as neither stopped nor missed: the other side may have decided it.
    """

    models: Counter[str]
    policies: Counter[str]
    reasons: Counter[str]
    review_rate: float
    decline_rate: float
    declines_alone: Volume
    frauds_stopped: Volume
    frauds_missed: Volume
    frauds_missed_but_reviewed: Volume
    genuine_declined: Volume
    challenge_rate: float = 0
    frauds_challenged: Volume | None = None
    genuine_challenged: Volume | None = None

    @classmethod
    def of(cls, decided: Iterable[tuple[Stance, Stance, Cell]]) -> Self:
        """Sum over the cells, each with this side's decision and the other's."""
        models, policies, reasons = Counter[str](), Counter[str](), Counter[str]()
        reviews, declines, alone, stopped, missed, reviewed, wronged = (Volume() for _ in range(7))
        challenges, tested, bothered = Volume(), Volume(), Volume()
        for own, other, cell in decided:
            models[own.model_version] += cell.transactions
            policies[own.policy_version] += cell.transactions
            reasons[own.reason] += cell.transactions
            for volume, holds in (
                (reviews, own.route == "review"),
                (declines, own.declines),
                (alone, own.declines and not other.declines),
                (stopped, cell.is_fraud and own.declines),
                (missed, cell.is_fraud and own.action == "approve"),
                (reviewed, cell.is_fraud and not own.declines and own.route == "review"),
                (wronged, cell.is_fraud is False and own.declines),
                (challenges, own.challenges),
                (tested, cell.is_fraud and own.challenges),
                (bothered, cell.is_fraud is False and own.challenges),
            ):
                if holds:
                    volume.add(cell)
        rates = reviews.transactions / models.total(), declines.transactions / models.total()
        side = cls(models, policies, reasons, *rates, alone, stopped, missed, reviewed, wronged)
        if not (rate := challenges.transactions / models.total()):
            return side
        return replace(side, challenge_rate=rate, frauds_challenged=tested, genuine_challenged=bothered)


@dataclass(frozen=True)
class Agreement:
    """The shadow report: a confusion matrix of routes, rates of agreement, and each side's outcomes."""

    both: int
    only_live: int
    only_shadow: int
    routes: dict[str, dict[str, int]]  # by the live route, then the shadow's
    same_route: float
    same_action: float
    other_route: dict[str, int]  # by `why_routes_differ`
    labelled: int
    live: Side
    shadow: Side

    @classmethod
    def of(cls, cells: list[Cell]) -> Self:
        pairs = [(cell.live, cell.shadow, cell) for cell in cells if cell.live and cell.shadow]
        both = sum(cell.transactions for *_, cell in pairs)
        names = ROUTES + ("challenge",) * any(one.challenges or two.challenges for one, two, _ in pairs)
        routes = {route: dict.fromkeys(names, 0) for route in names}
        other_route = dict.fromkeys(["model", Reason.AUDIT, "forced", Reason.RESEMBLES_FRAUD], 0)
        for live, shadow, cell in pairs:
            routes[live.route][shadow.route] += cell.transactions
            if live.route != shadow.route:
                why = why_routes_differ(live, shadow)
                other_route[why] = other_route.get(why, 0) + cell.transactions
        return cls(
            both=both,
            only_live=sum(cell.transactions for cell in cells if not cell.shadow),
            only_shadow=sum(cell.transactions for cell in cells if not cell.live),
            routes=routes,
            same_route=sum(routes[route][route] for route in names) / both,
            same_action=sum(cell.transactions for one, two, cell in pairs if one.action == two.action) / both,
            other_route=other_route,
            labelled=sum(cell.transactions for *_, cell in pairs if cell.is_fraud is not None),
            live=Side.of(pairs),
            shadow=Side.of((shadow, live, cell) for live, shadow, cell in pairs),
        )


def why_routes_differ(live: Stance, shadow: Stance) -> str:
    """The cause of a disagreement. It is `model` only where scores and policies alone would differ."""
    reasons = {live.reason, shadow.reason}
    if live.unaudited_route == shadow.unaudited_route:
        return Reason.AUDIT
    if Reason.RULE in reasons:
        return Reason.RULE
    if live.action != shadow.action:
        return "model"
    if reasons & set(Reason.having(Trait.FORCED)):
        return "forced"
    return Reason.RESEMBLES_FRAUD if Reason.RESEMBLES_FRAUD in reasons else "model"
