"""Choosing a model's profiles: entities are proposed, and their statistics are kept only if they help."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...arrays import Ints
from ...errors import InputError
from ...models.bundle import Contract
from ...models.data.profiles import CARD, MERCHANT, Entity, Statistic, label
from ...models.progress import Progress, silently
from ...models.training.recipes import Recipe
from ..examples import derive_period, examples_of
from ..period import Period
from .beam import Beam
from .candidates import coded_columns, declared_entities, groups_of, id_columns
from .judge import Judge, as_steps

MOST_FOUND, MOST_IDS = 5, 6
MOST_ROWS = 500_000
"""The latest of the training period, on which the search runs."""
LEAST_SHARE, LEAST_ERRORS = 0.01, 2
"""What a group of statistics must gain."""


@dataclass(frozen=True)
class Choice:
    """An entity's statistics that were kept, and what they gained."""

    entity: str
    declared: bool
    kept: list[str]
    """The groups, such as outcomes and traffic."""
    gain: float | None = None
    """The share of the validation days' log loss that they removed, after the earlier choices."""

    def __str__(self) -> str:
        gain = "" if self.gain is None else f", which lower the log loss by {self.gain:.1%}"
        return f"{self.entity}: {', '.join(self.kept)}{gain}"


def choose_profiles(
    period: Period,
    contract: Contract,
    recipe: Recipe,
    entities: Sequence[str] = (),
    *,
    search: bool = True,
    seed: int = 0,
    progress: Progress = silently,
) -> tuple[Contract, list[Choice]]:
    """The contract with the profiles of the declared `entities`, and of any others that the `search` finds.

    With no search, too few frauds for one or a recipe that does not validate, a declared entity keeps
    all its statistics.
    """
    declared, period = declared_entities(entities, period.history), period.converted(contract)
    period = replace(period, start=max(period.start, len(period.history) - MOST_ROWS))
    ids = id_columns(period.rows.transactions)[:MOST_IDS]
    selection = _Selection(period, contract, ids)
    if search and recipe.validation and selection.begin(recipe, seed):
        roles = [CARD] * bool(contract.roles.card) + [MERCHANT] * bool(contract.roles.merchant)
        proposed = list(dict.fromkeys([*declared, *((name,) for name in ids), *roles]))
        for done, entity in enumerate(proposed):
            progress("Finding entities", done, len(proposed) + MOST_FOUND)
            selection.consider(entity, is_declared=entity in declared)
        for done in range(len(proposed), len(proposed) + MOST_FOUND):
            progress("Finding entities", done, len(proposed) + MOST_FOUND)
            if not (found := selection.propose()):
                break
            selection.consider(found, is_declared=False)
        progress("Finding entities", 1, 1)
    else:
        for entity in declared:
            selection.take_whole(entity)

    if len(set(names := selection.contract.derived)) < len(names):
        raise InputError("Two entities would give their features the same name. Rename one's columns.")
    return selection.contract, selection.choices


class _Selection:
    """A greedy forward selection, and the contract that it has reached."""

    def __init__(self, period: Period, contract: Contract, ids: Sequence[str]) -> None:
        self._period, self.contract, self._ids = period, contract, ids
        self.choices: list[Choice] = []
        self._tried: list[Entity] = []
        self._proposed: list[Entity] = []

    def begin(self, recipe: Recipe, seed: int) -> bool:
        """False if there is nothing to search, or too little to judge by."""
        if not self._columns:
            return False
        usable, examples = examples_of(self._period, self.contract)
        if judge := Judge.of(examples, recipe, np.random.default_rng(seed)):
            self._judge, self._judged = judge, np.flatnonzero(usable)[judge.rows]
        return judge is not None

    def propose(self) -> Entity | None:
        judged = self._judged[~self._judge.validates] + self._period.start - self._first
        beam = Beam(self._period.as_told[self._first :], self._columns, judged, self.contract.label_delay)
        kept = {one.entity for one in self.contract.statistics}
        tried = [one for one in self._tried if self._columns.keys() >= set(one)]
        helped, dropped = [one for one in tried if one in kept], [one for one in tried if one not in kept]
        # Once a proposal has failed on the validation days, what is left to find by rows is mostly bursts.
        found = beam.best(self._judge, helped, dropped, by_value=not kept >= set(self._proposed))
        self._proposed += filter(None, [found])
        return found

    def consider(self, entity: Entity, *, is_declared: bool) -> None:
        """Keep each of its groups that helps. A declared entity keeps its outcomes in any case."""
        self._tried.append(entity)
        groups = self._groups(entity)
        own = self.contract.declaring(one for group in groups.values() for one in group)
        derived = derive_period(self._period, own, self._period.starting_state(own))[self._judged]
        before, kept = self._judge, []
        for name, group in groups.items():
            judge = self._judge.adding(as_steps(derived[:, [own.derived.index(one.name) for one in group]]))
            gain = judge.gain_over(self._judge)
            helps = gain.share >= LEAST_SHARE and gain.errors >= LEAST_ERRORS
            if helps or (is_declared and name == "outcomes"):
                self._judge = judge if gain.share > 0 else self._judge
                self._keep(group)
                kept.append(name)
            elif not kept and entity in self._proposed:  # it was proposed for its outcomes
                break
        if kept:
            self.choices.append(Choice(label(entity), is_declared, kept, self._judge.gain_over(before).share))

    def take_whole(self, entity: Entity) -> None:
        for group in (groups := self._groups(entity)).values():
            self._keep(group)
        self.choices.append(Choice(label(entity), True, list(groups)))

    def _groups(self, entity: Entity) -> dict[str, list[Statistic]]:
        groups = groups_of(entity, self.contract, self._ids).items()
        new = {name: [one for one in group if one not in self.contract.statistics] for name, group in groups}
        return {name: group for name, group in new.items() if group}

    def _keep(self, statistics: Sequence[Statistic]) -> None:
        self.contract = self.contract.declaring([*self.contract.statistics, *statistics])

    @cached_property
    def _first(self) -> int:
        """The first row whose label the beam reads."""
        return max(0, len(self._period.history) - MOST_ROWS)

    @cached_property
    def _columns(self) -> dict[str, Ints]:
        return coded_columns(self._period.history.transactions[self._first :], self.contract)
