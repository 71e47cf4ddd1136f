"""The names that a deployment's rules may use, and finding the rules whose names have gone."""

import time
from collections.abc import Sequence
from functools import lru_cache

from ...errors import InputError
from ...files import Location
from ...infra.settings import Settings
from ...models.bundle import Contract
from ...stream.rules.checks import Names, check_list, check_rule
from ...stream.rules.definitions import ListDefinition, Rule
from ..ledger.ledger import Ledger
from ..retraining.registry import Registry
from .backtester import Backtester
from .rulebook import Item

RECHECK = 300
"""Seconds after which a missing feature is looked for again."""


def names_of(settings: Settings) -> Names:
    """By the champion, the feedback service's policy, and the features that the ledger holds."""
    registry, ledger = Registry(settings.registry), Ledger(settings.ledger)
    champion, may_challenge = registry.read().champion, bool(registry.policy().step_up)
    if not champion:
        return Names(may_challenge=may_challenge)
    return _with_sent(Names.of(_contract(registry.folder, champion), may_challenge=may_challenge), ledger)


class Diagnosis:
    """Checks stored rules and lists again, for the model and the policy change under them."""

    def __init__(self, ledger: Ledger, may_challenge: bool) -> None:
        self._ledger, self._may_challenge = ledger, may_challenge
        self._subject: object = None
        self._trouble: dict[str, str] = {}
        self._checked_at = 0.0

    def trouble(self, items: Sequence[Item], contract: Contract) -> dict[str, str]:
        """By name. The ledger is read only if the model does not account for every name."""
        is_stale = self._trouble and time.monotonic() > self._checked_at + RECHECK
        if is_stale or self._subject != (items, contract):
            names = Names.of(contract, may_challenge=self._may_challenge)
            self._trouble = _faults(items, names.with_sent(())) and _faults(
                items, _with_sent(names, self._ledger)
            )
            self._subject, self._checked_at = (items, contract), time.monotonic()
        return self._trouble


def _faults(items: Sequence[Item], names: Names) -> dict[str, str]:
    faults, lists = {}, [one for one in items if isinstance(one, ListDefinition)]
    for one in items:
        try:
            check_rule(one, lists, names) if isinstance(one, Rule) else check_list(one, names)
        except InputError as error:
            faults[one.name] = str(error)
    return faults


def _with_sent(names: Names, ledger: Ledger) -> Names:
    return names.with_sent(Backtester(ledger).features()) if ledger.scored.mark.entries else names


@lru_cache(4)
def _contract(folder: Location, version: str) -> Contract:
    return Registry(folder).load(version).contract
