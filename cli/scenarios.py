"""The options that make up a replay's world, and the scenarios that their lists of values give."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any, TypeVar

from cyclopts import Parameter

from ..errors import InputError
from .learning import LearningOptions
from .policy import PolicyOptions, share

if TYPE_CHECKING:
    from ..offline.replay.run import Scenario
    from ..offline.replay.simulated_world import Investigators, LabelDelay

MOST_SCENARIOS = 8

_Options = TypeVar("_Options", "WorldOptions", LearningOptions, PolicyOptions)


@Parameter(name="*", group="World")
@dataclass(frozen=True, kw_only=True)
class WorldOptions:
    """
    Parameters
    ----------
    label_delay
        A time after which every label is known, such as 7d. Or `realistic`: only frauds that went through
        are charged back, after a log-normal delay; `realistic:20d:0.7` gives its median and spread.
        Unless given, the history's label times, or else the model's label delay.
    capacity
        Cases that the investigators settle in a day, or unlimited.
    investigator_delay
        From taking up a case to its verdict.
    error_rate
        The share of verdicts that are wrong.
    review_window
        How long a case may wait before the model's action stands.
    """

    label_delay: str | None = None
    capacity: str = "unlimited"
    investigator_delay: str = "10m"
    error_rate: str = "0"
    review_window: str = "4h"

    def labels(self, usual: int) -> "LabelDelay":
        from ..offline.replay.simulated_world import FixedDelay, label_delay_of

        return label_delay_of(self.label_delay) if self.label_delay else FixedDelay(usual, as_stated=True)

    def investigators(self) -> "Investigators":
        from ..offline.reading import parse_duration
        from ..offline.replay.simulated_world import Investigators

        capacity = None if self.capacity == "unlimited" else _number(self.capacity, "--capacity", 1e9)
        return Investigators(
            capacity, parse_duration(self.investigator_delay), share(self.error_rate, "--error-rate")
        )


USUAL_WORLD = WorldOptions()

_LISTS = (
    "label_delay",
    "capacity",
    "investigator_delay",
    "error_rate",
    "retrain_every",
    "extra_reviews",
    "block_cards",
    "policy",
    "review_budget",
)


def scenarios(
    world: WorldOptions, learning: LearningOptions, routing: PolicyOptions, usual_delay: int
) -> list["Scenario"]:
    """One for each combination of the options that list several values, and named by those."""
    from ..offline.reading import parse_duration
    from ..offline.replay.run import Scenario

    given = vars(world) | vars(learning) | vars(routing)
    lists = {
        name: list(dict.fromkeys(map(str.strip, given[name].split(","))))
        for name in _LISTS
        if "," in (given[name] or "")
    }
    if (count := prod(map(len, lists.values()))) > MOST_SCENARIOS:
        raise InputError(
            f"These options make {count} scenarios, and a replay takes {MOST_SCENARIOS} at most."
        )
    made = []
    for values in product(*lists.values()):
        chosen = dict(zip(lists, values, strict=True))
        its_world = _with(world, chosen)
        made.append(
            Scenario(
                name=", ".join(f"{name.replace('_', ' ')} {value}" for name, value in chosen.items())
                or "replay",
                plan=_with(learning, chosen).plan(_with(routing, chosen).choose(audited=True)),
                label_delay=its_world.labels(usual_delay),
                investigators=its_world.investigators(),
                review_window=parse_duration(world.review_window),
            )
        )
    return made


def _with(options: _Options, chosen: dict[str, Any]) -> _Options:
    return replace(options, **{name: value for name, value in chosen.items() if hasattr(options, name)})


def _number(text: str, what: str, most: float) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text)) <= most:
            return value
    raise InputError(f'{what} is a number from 0 to {most:,.0f}; "{text}" is not.')
