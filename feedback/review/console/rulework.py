"""What the pages and the API do with rules: show, back-test, suggest and change them."""

from collections.abc import Callable, Sequence
from typing import Annotated, get_args

from fastapi import Depends, Request
from msgspec.structs import asdict

from ....clock import DAY
from ....errors import InputError
from ....infra.settings import Settings
from ....models.policy.actions import Then
from ....stream.rules.checks import check_rule
from ....stream.rules.definitions import ListDefinition, Rule
from ....stream.rules.fields import NUMBERS, TEXTS
from ....stream.rules.syntax import RuleError
from ...ledger.ledger import Ledger, Snapshot
from ...rules import changes, lists, status, versions
from ...rules.backtester import Backtester
from ...rules.list_files import ruleset_of
from ...rules.names import names_of
from ...rules.performance import Performance
from ...rules.rulebook import Rulebook
from ...rules.surge import Surge
from ..auth.accounts import Account
from ..db.database import Database, Turn
from ..evidence.explanation import CaseExplainer
from ..queue import PAGE
from . import rule_views as views
from .rule_requests import Edit, ListAction


class RuleWork:
    """The console's access to the rules. Their hits and any surge are surveyed in the background."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database, self._ledger = settings, database, Ledger(settings.ledger)
        self._backtester = Backtester(self._ledger)
        self._surveyed: Snapshot | None = None
        self.performance: dict[str, Performance] = {}
        self.surge: Surge | None = None

    def renew_survey(self) -> None:
        if (snapshot := self._ledger.snapshot()).rows and snapshot != self._surveyed:
            self.surge = self._backtester.surge()
            self.performance, self._surveyed = self._backtester.performance(), snapshot

    def rulebook(self, currency: str | None) -> views.Rulebook:
        with self._database.reading() as turn:
            current, told = versions.current(turn), status.read(turn)
            announced = versions.get(turn, told.version or 0).rulebook.items

            def standing(rule: Rule) -> dict[str, object]:
                holding = {
                    "expired": rule.ends_at <= turn.now,
                    "unsent": announced.get(rule.name) != rule,
                    "trouble": rule.name in told.trouble,
                    "warming": rule.name in told.warming,
                }
                return asdict(rule) | {
                    "state": next(filter(holding.get, holding), rule.mode),
                    "trouble": told.trouble.get(rule.name),
                    "performance": self.performance.get(rule.name),
                }

            return views.Rulebook.model_validate(
                {
                    "version": current.number,
                    "is_published": told.is_fresh(turn.now),
                    "needs_approval": versions.needs_approval(turn),
                    "rules": list(map(standing, current.rulebook.rules)),
                    "pending": [_with_differences(turn, one) for one in versions.pending(turn)],
                    "surge": self.surge,
                    "currency": currency,
                }
            )

    def history(self, before: int | None) -> list[views.Version]:
        with self._database.reading() as turn:
            found = versions.history(turn, PAGE, before=before)
            return [views.Version.model_validate(_with_differences(turn, one)) for one in found]

    def names(self) -> views.Names:
        names = names_of(self._settings)
        with self._database.reading() as turn:
            return views.Names(
                fields=[*TEXTS, *NUMBERS],
                derived=sorted(names.derived),
                features=sorted(names.features),
                lists=list(map(views.ListDefinition.model_validate, versions.definitions(turn))),
                actions=[one for one in get_args(Then) if one != "challenge" or names.may_challenge],
            )

    def backtest(self, rule: Rule, days: int) -> views.Backtest:
        with self._database.reading() as turn:
            check_rule(rule, versions.definitions(turn), names_of(self._settings))
            others = ruleset_of(turn, versions.current(turn).rulebook, rule)
        since = self._ledger.snapshot().at - days * DAY
        return views.Backtest.model_validate(self._backtester.test(rule, others, since=since))

    def suggest(self, transaction_ids: Sequence[str] | None) -> views.Suggestion:
        with self._database.reading() as turn:
            others = ruleset_of(turn, versions.current(turn).rulebook)
        return views.Suggestion.model_validate(self._backtester.suggest(transaction_ids, others))

    def save(self, by: Account, rule: Rule, edit: Edit, *, as_new: bool = False) -> views.Outcome:
        """`as_new` refuses a name that is taken, where otherwise that rule is replaced."""
        return self._change(by, edit, lambda book: book.adding(rule) if as_new else book.having(rule))

    def delete(self, by: Account, name: str, edit: Edit) -> views.Outcome:
        return self._change(by, edit, lambda book: book.without(name))

    def create_list(self, by: Account, definition: ListDefinition) -> None:
        names = names_of(self._settings)
        with self._database.writing() as turn:
            lists.create(turn, by, definition, names)

    def set_action(self, by: Account, name: str, action: ListAction) -> views.Outcome:
        with self._database.reading() as turn:
            definition = lists.acting(turn, name, action.then)
        return self._change(by, action, lambda book: book.having(definition))

    def roll_back(self, by: Account, to: int, edit: Edit) -> views.Outcome:
        base, sure = self._base(edit).number, edit.confirmed
        return _outcome(
            changes.roll_back(self._database, self._settings, by, to, edit.why, based_on=base, confirmed=sure)
        )

    def _change(self, by: Account, edit: Edit, edited: Callable[[Rulebook], Rulebook]) -> views.Outcome:
        base, sure = self._base(edit), edit.confirmed
        book = edited(base.rulebook)
        return _outcome(
            changes.submit(
                self._database, self._settings, by, book, edit.why, based_on=base.number, confirmed=sure
            )
        )

    def _base(self, edit: Edit) -> versions.Version:
        with self._database.reading() as turn:
            return versions.current(turn) if edit.based_on is None else versions.get(turn, edit.based_on)


async def _rulework(request: Request) -> RuleWork:
    work: RuleWork = request.app.state.rulework
    return work


Rules = Annotated[RuleWork, Depends(_rulework)]


def currency_of(request: Request) -> str | None:
    explainer: CaseExplainer = request.app.state.explainer
    return explainer.currency()


def refusal(error: InputError) -> views.Refusal:
    """With the place of a mistake in a condition, or the back-tests that ask for confirmation."""
    mistake = error if isinstance(error, RuleError) else error.__cause__
    return views.Refusal.model_validate(
        {
            "detail": str(error),
            "start": mistake.start if isinstance(mistake, RuleError) else None,
            "backtests": [*error.backtests.values()] if isinstance(error, changes.UnconfirmedError) else None,
        }
    )


def _with_differences(turn: Turn, change: versions.Version | versions.Proposal) -> dict[str, object]:
    return vars(change) | {"differences": versions.differences(turn, change)}


def _outcome(outcome: changes.Outcome) -> views.Outcome:
    if isinstance(outcome.result, versions.Proposal):
        return views.Outcome(proposal=outcome.result.id)
    return views.Outcome(version=outcome.result.number if outcome.differences else None)
