"""The rows of a history that are worked on, and the earlier ones that warm their features."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from .. import clock
from ..arrays import Bools, Floats, Ints
from ..errors import InputError
from ..models.bundle import Contract
from ..models.data.normalisation import currency_code
from ..models.data.roles import Roles
from ..models.progress import Progress, silently
from ..stream.batches import Transactions
from ..stream.currencies import NO_RATES
from ..stream.profiles.engine import profiles_of
from ..stream.profiles.profile import State
from ..stream.redaction.personal_data import may_be_personal
from ..stream.redaction.tokens import Tokens
from ..stream.rules.checks import Names
from ..stream.rules.rule_file import read_rule_file
from ..stream.rules.ruleset import NO_RULES, RuleSet
from .history import History
from .options import Reading, Selection, roles_of
from .reading import parse_bound, read_history
from .reading.money import AmountFormat
from .reading.rates import read_rates
from .spelling import names

BATCH = 8192


@dataclass(frozen=True)
class Period:
    """A time range of a history, with the earlier rows that warm up its features."""

    history: History  # ends with the period
    start: int  # the period's first row
    until: int | None = None  # the time at which the history was cut, if it was
    simulated_label_times: Floats | None = None  # for the profiles, in place of the history's
    shared: State = field(default_factory=State)  # the tables of a simulated federation's daily sums

    @classmethod
    def of(cls, history: History, since: int | None = None, until: int | None = None) -> Self:
        """The rows from time `since` up to, but not including, `until`."""
        times = history.transactions.times
        start = 0 if since is None else int(np.searchsorted(times, since))
        end = len(times) if until is None else int(np.searchsorted(times, until))
        if start >= end:
            first, last = clock.rfc3339(times[[0, -1]])
            raise InputError(f"No row lies between --from and --until: the history runs {first} to {last}.")
        return cls(history[:end], start, until)

    @classmethod
    def read(
        cls,
        sources: Sequence[Path | pd.DataFrame],
        reading: Selection,
        contract: Contract | None = None,
        progress: Progress = silently,
        tokens: Tokens | None = None,
        *,
        currency: str | None = None,
        others: bool = False,
        kept: Collection[str] = (),
    ) -> Self:
        """Read files or DataFrames; as a model expects them and in its currency, if its contract is given.

        `tokens` are a deployment's, whose settings then give the rates, fields and minor units too.
        `currency` is that of a model yet to be trained. `others` also reads the features that a model lacks,
        and `kept` just some of them, for rules.
        """
        tokens = tokens or (Tokens(reading) if isinstance(reading, Reading) else Tokens())
        settings, fields = tokens.settings, tokens.settings.transaction_fields
        rates = read_rates(Path(settings.rates)) if settings.rates else NO_RATES
        roles, schema = Roles(), None
        if contract:
            tokens.admit(contract)
            roles, currency = contract.roles, contract.currency
            sent = tuple(name for name in contract.schema.categorical if name not in roles.filled)
            schema = replace(contract.schema, categorical=sent)
        amount_format = AmountFormat(
            spending=reading.spending,
            minor_units=settings.minor_units,
            currency=currency_code(currency or fields.constants.get("currency")),
        )
        history = read_history(
            sources,
            roles_of(reading, roles),
            schema,
            reading,
            progress,
            tokens,
            names(reading.include),
            amount_format=amount_format,
            fields=fields,
            others=others,
            kept=kept,
        )
        history = replace(history, rates=rates)
        since, until = (
            None if bound in (None, "") else parse_bound(str(bound), history.roles, reading)
            for bound in (reading.since, reading.until)
        )
        return cls.of(history.converted(contract) if contract else history, since, until)

    def converted(self, contract: Contract) -> Self:
        return replace(self, history=self.history.converted(contract))

    @property
    def rows(self) -> History:
        return self.history[self.start :]

    @property
    def as_told(self) -> History:
        """The history with its labels at the times from which profiles count them."""
        times = self.simulated_label_times
        return self.history if times is None else replace(self.history, label_times=times)

    def starting_state(self, contract: Contract) -> State:
        """No traffic yet, and all outcomes: a transaction only ever reads those known before it."""
        history = self.as_told
        own = profiles_of(contract).count_outcomes(history.transactions, history.labels, history.label_times)
        return own | self.shared

    def after(self, earlier: History) -> Self:
        """Also warmed by the rows of another history that come before its own."""
        before = earlier[: int(earlier.transactions.times.searchsorted(self.history.transactions.times[0]))]
        return replace(self, history=before.followed_by(self.history), start=self.start + len(before))

    def batches(
        self, contract: Contract, stage: str, progress: Progress
    ) -> Iterator[tuple[Transactions, Ints, Bools]]:
        """The history as the scorer would meet it: transactions, when they were sent, and which are live."""
        transactions, first = self.history.transactions, self.start
        if memory := profiles_of(contract).memory:
            first = int(np.searchsorted(transactions.times, transactions.times[first] - memory))
        for start in range(first, len(transactions), BATCH):
            progress(stage, start - first, len(transactions) - first)
            batch = transactions[start : start + BATCH]
            yield batch, np.full(len(batch), clock.now()), start + np.arange(len(batch)) >= self.start
        progress(stage, len(transactions) - first, len(transactions) - first)


def period_with_rules(
    sources: Sequence[Path | pd.DataFrame],
    reading: Reading,
    contract: Contract,
    rules: Path | None,
    progress: Progress = silently,
    *,
    may_challenge: bool,
) -> tuple[Period, RuleSet]:
    """A history with the columns that a file's rules read, and those rules, checked against its columns."""
    if rules is None:
        return Period.read(sources, reading, contract, progress), NO_RULES
    file, tokens = read_rule_file(rules), Tokens(reading)
    period = Period.read(sources, reading, contract, progress, tokens, kept=file.fields)
    known = Names.of(contract, may_challenge=may_challenge).with_sent(features_sent(period.history))
    return period, file.ruleset(known, tokens)


def features_sent(history: History) -> set[str]:
    """The names of those that a rule could read."""
    _, sampled = history.transactions[-BATCH:].kept_objects
    unread = (name for name in history.left_out if not may_be_personal(name))
    return {*history.transactions.features.schema.names, *sampled, *unread}
