"""All that the console and the commands ask of the ledger about rules."""

from collections.abc import Callable, Sequence
from threading import Lock

import pyarrow as pa

from ...stream.codecs.scored import FEATURE
from ...stream.rules.definitions import Rule
from ...stream.rules.ruleset import NO_RULES, RuleSet
from ..ledger.ledger import Ledger
from . import recorded
from .backtest import PERIOD, Backtest, backtest
from .performance import Performance, performance
from .suggestion import Suggestion, suggest
from .surge import Surge, surge
from .tally import Evidence


class Backtester:
    """Safe beside the ledger's writer, and in any thread. Its long calls take turns, which bounds memory.

    `others` are the rules and lists in force. Times are the payments' own, in milliseconds. `block_cards` is
    how long a card with a fraud label stays listed.
    """

    def __init__(self, ledger: Ledger, block_cards: int | None = None) -> None:
        self._ledger, self._block_cards, self._turn = ledger, block_cards, Lock()

    def test(
        self,
        rule: Rule,
        others: RuleSet = NO_RULES,
        *,
        since: int | None = None,
        until: int | None = None,
        on_hits: Callable[[pa.Table], object] = len,
    ) -> Backtest:
        """See `backtest`. A list is tested as its `ListDefinition.rule`."""
        with self._turn:
            evidence, block = Evidence(self._ledger), self._block_cards
            return backtest(
                rule, evidence, others, since=since, until=until, block_cards=block, on_hits=on_hits
            )

    def performance(self, since: int | None = None) -> dict[str, Performance]:
        with self._turn:
            return performance(Evidence(self._ledger), since)

    def suggest(self, ids: Sequence[str] | None = None, others: RuleSet = NO_RULES) -> Suggestion:
        """A rule for the payments with these ids, or else for the latest confirmed frauds."""
        with self._turn:
            return suggest(Evidence(self._ledger), ids, others, self._block_cards)

    def surge(self) -> Surge | None:
        """The latest reviews, if there are far more of them than usual. Give `suggest` their ids."""
        return surge(Evidence(self._ledger))

    def features(self) -> set[str]:
        """The folded names of the features that the last 30 days' payments were sent with."""
        snapshot, names, latest = self._ledger.snapshot(), set[str](), None
        for number, latest in enumerate(self._ledger.scan(snapshot, snapshot.at - PERIOD), 1):
            is_sampled = number.bit_count() == 1  # `kept` takes long to read
            names |= (
                recorded.feature_names(latest) if is_sampled else recorded.columns_of(latest, FEATURE).keys()
            )
        return names | (recorded.feature_names(latest) if latest else set())
