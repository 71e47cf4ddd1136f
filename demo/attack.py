"""The demo's card-testing attack, and the analyst who stops it with a rule that Dubio suggests."""

from collections.abc import Callable
from contextlib import closing

from msgspec import convert

from ..feedback.ledger.ledger import Ledger
from ..feedback.review.auth import accounts
from ..feedback.review.console.rule_requests import Edit
from ..feedback.review.console.rulework import RuleWork
from ..feedback.review.db.database import Database
from ..feedback.review.evidence.payments import Archive
from ..feedback.rules.changes import UnconfirmedError
from ..offline.history import History
from ..stream.rules.definitions import Rule
from .card_tests import ATTACK
from .show import Show

CASES = 20


def defend(show: Show, period: History, say: Callable[[str], None]) -> dict[str, object]:
    """Stream the attack's first third, make a rule from its latest cases, and stream the rest."""
    tests = (period.fraud_types == ATTACK).nonzero()[0]
    turn = tests[len(tests) // 3]
    early, cases = show.tally(period[:turn], ATTACK), period[tests[tests < turn][-CASES:]]
    attacked, stopped = early.of_watched["frauds"], early.of_watched["stopped"]
    say(f"\nThen a script tests stolen cards. The model stops {stopped} of its first {attacked} payments.")
    figures: dict[str, object] = {"attack_early": attacked, "attack_early_stopped": stopped}

    show.report(cases)
    ids, archive = cases.transactions.ids.tolist(), Archive(Ledger(show.settings.ledger))
    show.wait_until(lambda: len(archive.payments(ids)) == len(archive.labels(ids)) == len(ids), "the ledger")
    if not (rule := _adopt_suggestion(show, ids, say)):
        return figures
    show.wait_until(lambda: rule in show.decider().rules.rules, "the rule to reach the scorer")

    late = show.tally(period[turn:], ATTACK)
    attacked, (declined, others) = late.of_watched["frauds"], (late.ruled[one] for one in (True, False))
    say(
        f"The analyst makes it live, with no restart. Of the attack's next {attacked} payments, {declined} "
        f'are declined by "{rule.name}". It declines {others} of {len(period) - turn - attacked:,} others.'
    )
    return figures | {
        "rule": rule.name,
        "attack_later": attacked,
        "attack_later_ruled": declined,
        "others_ruled": others,
    }


def _adopt_suggestion(show: Show, ids: list[str], say: Callable[[str], None]) -> Rule | None:
    """By the functions behind the console's buttons."""
    with closing(Database(show.settings)) as database:
        rules = RuleWork(show.settings, database)
        found = rules.suggest(ids)
        if not found.rule or not (test := found.backtest):
            say(f"Dubio finds no rule for {found.cases} confirmed cases. {found.why_none}")
            return None
        say(f"From {found.cases} confirmed cases, Dubio suggests: decline when {found.rule.when}")
        say(
            f"In its back-test it hits {test.hit.payments:,} of {test.payments:,} payments: "
            f"{test.hit.labelled_frauds:,} labelled as fraud, and about {test.hit.genuine:,.0f} genuine."
        )
        with database.writing() as turn:
            analyst = accounts.create(turn, accounts.OPERATOR, "analyst", "analyst")
        rule = convert(vars(found.rule) | {"mode": "live"}, Rule)
        try:
            rules.save(analyst, rule, Edit(why="Card testing."), as_new=True)
        except UnconfirmedError as concern:
            say(f"The analyst heeds the warning, and leaves it. {concern}")
            return None
    return rule
