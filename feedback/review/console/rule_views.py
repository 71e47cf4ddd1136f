"""The response models of rules, their back-tests and versions, and lists."""

from datetime import date
from typing import Literal

from ....models.policy.actions import Then
from ...rules.backtest import Effect
from .views import Masked, Moment, View

State = Literal["live", "shadow", "unsent", "warming", "trouble", "expired"]


class Rule(View):
    """A condition, and what to do with the payments that meet it."""

    name: str
    when: str
    then: Then
    mode: Literal["live", "shadow"]
    until: date | None
    note: str


class ListDefinition(View):
    """A named set of one field's values. With `then`, it decides by itself."""

    name: str
    field: str
    then: Then | None


class Tally(View):
    """Some payments. `frauds`, `genuine` and `unknown` are weighed for late and missing labels."""

    payments: int
    amount: float
    labelled_frauds: int
    labelled_genuine: int
    frauds: float
    fraud_amount: float
    genuine: float
    genuine_amount: float
    unknown: float
    precision: float | None
    """The share of frauds among the known ones. Null while nothing could have shown a payment genuine."""


class Performance(View):
    """What the scorers recorded of a rule or a list in the last 30 days."""

    hit: Tally
    """In shadow or outranked too."""
    decided: int
    last_hit: Moment


class Standing(Rule):
    """A rule of the current version, and how it is doing."""

    state: State
    """`unsent` until the feedback service has announced it, and `warming` while its counters are filled."""
    trouble: str | None
    performance: Performance | None


class Difference(View):
    """One rule, or one list's action, before and after a change."""

    name: str
    kind: Literal["added", "changed", "deleted"]
    before: Rule | ListDefinition | None
    after: Rule | ListDefinition | None


class Change(View):
    """Who changed what, and why."""

    at: Moment
    author: str
    why: str
    differences: list[Difference]


class Version(Change):
    """A change that was made."""

    number: int
    approver: str | None


class Proposal(Change):
    """A change that waits for a second approver."""

    id: int


class Outcome(View):
    """What a change came to. Both are null if nothing differed."""

    version: int | None = None
    proposal: int | None = None
    """The id under which it waits for approval."""


class Surge(View):
    """Far more reviews since a time than the week before would lead one to expect."""

    since: Moment
    reviews: int
    usual: float
    ids: list[str]
    """Of the latest transactions, for a suggestion."""


class Rulebook(View):
    """The current rules, and the changes that wait."""

    version: int
    is_published: bool
    """False while `dubio feedback` is not running. No change then reaches the scorers."""
    needs_approval: bool
    rules: list[Standing]
    pending: list[Proposal]
    surge: Surge | None
    currency: str | None
    """The champion's, in which rules, lists and back-tests give their amounts."""


class Names(View):
    """What a condition can name, and the actions that a rule can ask for."""

    fields: list[str]
    derived: list[str]
    features: list[Masked]
    lists: list[ListDefinition]
    actions: list[Then]


class Day(View):
    """One day in UTC: its payments, the rule's hits, and the labelled frauds among those."""

    day: date
    payments: int
    hits: int
    frauds: int


class Example(View):
    """A payment that the rule hits."""

    transaction_id: str
    timestamp: Moment
    amount: float
    is_fraud: bool | None
    before: str | None
    """What the model and the other rules make of it."""
    effect: Effect


class Backtest(View):
    """What a rule would have done."""

    rule: str
    when: str
    then: Then
    since: Moment | None
    until: Moment | None
    payments: int
    hit: Tally
    added: Tally
    """The hits whose decision it changes."""
    by_model: int
    """The hits that the model decides in the same way."""
    by_rules: int
    """The hits that another rule decides in the same way, or with precedence."""
    overlaps: dict[str, int]
    in_backfill: Tally | None
    """The hits in backfill, which no other figure counts unless there is nothing else."""
    days: list[Day]
    examples: list[Example]
    notes: list[str]
    concerns: list[str]
    needs_confirmation: bool


class Suggestion(View):
    """A rule for some cases, with its back-test; or the reason why there is none."""

    cases: int
    covered: int
    rule: Rule | None
    backtest: Backtest | None
    why_none: str | None


class Refusal(View):
    """Why a rule was not taken."""

    detail: str
    start: int | None = None
    """The place of a mistake in `when`, counting characters from 0."""
    backtests: list[Backtest] | None = None
    """Those that raise a concern. Send the change again with `confirmed` to make it."""


class KeptList(ListDefinition):
    """A list, and how it is doing."""

    size: int
    trouble: str | None
    performance: Performance | None


class Entry(View):
    """One value on a list."""

    value: Masked
    author: str
    why: str
    at: Moment
    until: Moment | None
    revision: int


class Entries(View):
    """One page of a list, the newest first. The next is `before` the last one's `revision`."""

    entries: list[Entry]
    has_more: bool


class Count(View):
    """How many entries were added or lifted."""

    entries: int
