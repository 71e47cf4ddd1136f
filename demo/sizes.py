"""The demo's two sizes: how much it simulates, and how hard it trains."""

from dataclasses import dataclass, replace

from ..models.training.recipes import DEFAULT, QUICK, Recipe


@dataclass(frozen=True, kw_only=True)
class Size:
    """The demo's recipe and pace, the cards of its three banks, and the rounds that two have played."""

    recipe: Recipe
    cards: int
    north_cards: int
    south_cards: int
    earlier_rounds: int
    rate: int
    """Messages a second."""


FULL = Size(
    recipe=replace(QUICK, widths=DEFAULT.widths, episodes=DEFAULT.episodes),
    cards=950,
    north_cards=1500,
    south_cards=300,
    earlier_rounds=6,
    rate=2000,
)
SMALL = Size(recipe=QUICK, cards=600, north_cards=700, south_cards=200, earlier_rounds=4, rate=5000)
