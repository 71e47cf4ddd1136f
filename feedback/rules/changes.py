"""The one way by which the console, the API and the commands change rules: check, back-test, store."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from ...errors import InputError
from ...infra.settings import Settings
from ...stream.rules.checks import Names, check_counters, check_limits, check_list, check_rule, naming
from ...stream.rules.definitions import ListDefinition, Rule
from ...stream.rules.ruleset import RuleSet
from ..ledger.ledger import Ledger
from ..review.auth.accounts import Account
from ..review.db.database import Database, Turn
from ..review.errors import ConflictError
from . import versions
from .backtest import Backtest
from .backtester import Backtester
from .list_files import ruleset_of
from .names import names_of
from .rulebook import Difference, Item, Rulebook
from .versions import Proposal, Version


class UnconfirmedError(ConflictError):
    """A change's back-test raises a concern. It is made if it is asked for again, as confirmed."""

    def __init__(self, backtests: dict[str, Backtest]) -> None:
        self.backtests = backtests
        super().__init__(" ".join(f'"{name}": {" ".join(one.concerns)}' for name, one in backtests.items()))


@dataclass(frozen=True)
class Outcome:
    """What a change came to: a new version, a proposal, or the same version if nothing differs."""

    result: Version | Proposal
    differences: list[Difference]
    backtests: dict[str, Backtest]
    """Of the rules and lists that newly decide."""


def submit(
    database: Database,
    settings: Settings,
    by: Account,
    rulebook: Rulebook,
    why: str,
    *,
    based_on: int,
    confirmed: bool = False,
) -> Outcome:
    """Make an edit of version `based_on`. Raises `UnconfirmedError`, or another `InputError`.

    The cause of a mistake in a condition is a `RuleError`. No other writer waits for the back-tests.
    """
    by.require("analyst")
    with database.reading() as turn:
        merged, now = versions.rebased(turn, rulebook, based_on), turn.now
        differences = merged.differences(versions.current(turn).rulebook)
        check(merged, differences, versions.definitions(turn, merged), names_of(settings))
        deciding = newly_deciding(differences, now)
        ruleset = ruleset_of(turn, merged) if deciding else RuleSet()
    backtests = guard(settings, deciding, ruleset, confirmed=confirmed)
    with database.writing() as turn:
        return Outcome(versions.change(turn, by, rulebook, why, based_on=based_on), differences, backtests)


def roll_back(
    database: Database,
    settings: Settings,
    by: Account,
    to: int | None,
    why: str,
    *,
    based_on: int,
    confirmed: bool = False,
) -> Outcome:
    """Make version `to`, or else the one before `based_on`, the next. Entries of lists stay as they are."""
    if to is None and not based_on:
        raise InputError("The rules have never been changed, so there is nothing to roll back.")
    with database.reading() as turn:
        earlier = versions.get(turn, based_on - 1 if to is None else to)
        rulebook = _without_deleted_lists(turn, earlier.rulebook)
    why = f"Back to version {earlier.number}. {why}"
    return submit(database, settings, by, rulebook, why, based_on=based_on, confirmed=confirmed)


def check(
    rulebook: Rulebook, differences: Sequence[Difference], lists: Collection[ListDefinition], names: Names
) -> None:
    """Names are checked only in what is new, so that a rule which has gone stale holds up no other."""
    check_limits(rulebook.rules, lists)
    for new in filter(None, (one.after for one in differences)):
        with naming(new):
            check_rule(new, lists, names) if isinstance(new, Rule) else check_list(new, names)
    check_counters(rulebook.rules)


def newly_deciding(differences: Sequence[Difference], now: int) -> list[Rule]:
    """The rules and lists that go live, or are live with another condition or action."""

    def effect(item: Item | None) -> Rule | None:
        rule = item.rule if isinstance(item, ListDefinition) else item
        return rule if rule and rule.mode == "live" and rule.ends_at > now else None

    pairs = ((effect(one.before), effect(one.after)) for one in differences)
    return [new for old, new in pairs if new and not (old and (old.when, old.then) == (new.when, new.then))]


def guard(
    settings: Settings, deciding: Sequence[Rule], ruleset: RuleSet, *, confirmed: bool
) -> dict[str, Backtest]:
    """Back-test rules that are to decide, among all that will be in force."""
    backtester = Backtester(Ledger(settings.ledger))
    backtests = {rule.name: backtester.test(rule, ruleset) for rule in deciding}
    if not confirmed and (costly := {name: one for name, one in backtests.items() if one.needs_confirmation}):
        raise UnconfirmedError(costly)
    return backtests


def _without_deleted_lists(turn: Turn, rulebook: Rulebook) -> Rulebook:
    for definition in {*rulebook.deciding} - {*versions.definitions(turn, rulebook)}:
        rulebook = rulebook.having(replace(definition, then=None))
    return rulebook
