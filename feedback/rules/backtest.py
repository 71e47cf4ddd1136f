"""A rule's back-test: what it would have hit, what those payments were, and what it would have changed."""

from collections import Counter
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct

from ... import clock
from ...clock import DAY, LATEST, MINUTE
from ...models.policy.actions import ACTION_NAMES, Then
from ...stream.rules.definitions import Rule
from ...stream.rules.ruleset import NO_RULES, RuleSet
from ..updaters.fraud_cards import USUAL_BLOCK
from . import recorded
from .confirmation import concerns
from .matching import Match, Matcher
from .tally import WEIGHED, Evidence, Sample, Tally, to_weigh

PERIOD = 30 * DAY
MOST_WEIGHED, EXAMPLES = 100_000, 10

Effect = Literal["added", "model", "rules"]
_HIT = pa.schema([*WEIGHED, ("before", pa.string()), ("effect", pa.string())])


class Day(Struct, frozen=True):
    """One day in UTC: its payments, the rule's hits, and the labelled frauds among those."""

    day: str
    payments: int
    hits: int
    frauds: int


class Example(Struct, frozen=True):
    """A payment that the rule hits."""

    transaction_id: str
    timestamp: int
    amount: float
    is_fraud: bool | None
    before: str | None
    """What the model and the other rules make of it: an action, or `review`. None if nothing decided it."""
    effect: Effect


class Backtest(Struct, frozen=True, kw_only=True):
    """What a rule would have done. `msgspec.to_builtins` makes JSON of it. Times are in milliseconds."""

    rule: str
    when: str
    then: Then
    since: int | None
    until: int | None
    """The minutes of the first and the last payment that were tested."""
    payments: int
    """Those that were decided in the period, or else the backfill."""
    hit: Tally
    added: Tally
    """The hits whose decision it changes."""
    by_model: int
    """The hits that the model's policy decides in the same way."""
    by_rules: int
    """The hits that another rule decides in the same way, or with precedence."""
    overlaps: dict[str, int]
    """By the name of each other live rule or list, the hits that it shares."""
    in_backfill: Tally | None
    """Where the period has backfill besides its decisions, the hits in that. No other figure counts them."""
    days: list[Day]
    examples: list[Example]
    notes: list[str]
    """Sentences on what the figures can and cannot tell."""
    concerns: list[str]
    """Sentences on why a person must confirm before it goes live."""
    needs_confirmation: bool


class _Found(NamedTuple):
    """All payments by minute and backfill, the hits by their effect too, and a sample of the hits."""

    traffic: pd.DataFrame
    hits: pd.DataFrame
    sample: Sample
    overlaps: dict[bool, Counter[str]]


def backtest(
    rule: Rule,
    evidence: Evidence,
    others: RuleSet = NO_RULES,
    *,
    since: int | None = None,
    until: int | None = None,
    block_cards: int | None = None,
    on_hits: Callable[[pa.Table], object] = len,
) -> Backtest:
    """By default, of the last 30 days. `on_hits` is given every hit, some at a time.

    The rule is tested as if live, in place of any of the `others` that has its name.
    """
    since = min(until or LATEST, evidence.snapshot.at) - PERIOD if since is None else since
    matcher = Matcher(rule, others, evidence, block_cards or USUAL_BLOCK)
    traffic, hits, sample, overlaps = _search(rule, matcher, since, until or LATEST, on_hits)
    effects = sample.rows.select(["entry", "before", "effect"]).to_pandas()
    facts = evidence.facts(sample.rows.select(WEIGHED.names)).merge(effects, on="entry")
    facts = evidence.weighed(facts, sample.every)
    facts["minute"] = facts.time // MINUTE

    def tally(where: Callable[[pd.DataFrame], "pd.Series[bool]"]) -> Tally:
        return Tally.of(
            facts[where(facts)], int(hits.payments[where(hits)].sum()), float(hits.amount[where(hits)].sum())
        )

    only_backfill = bool(traffic.backfill.all())
    own_traffic, own_hits, own_facts = (one[one.backfill == only_backfill] for one in (traffic, hits, facts))
    hit = tally(lambda rows: rows.backfill == only_backfill)
    minutes = traffic.groupby("minute").payments.sum()
    older = minutes[minutes.cumsum() - minutes <= minutes.sum() / 2]
    worries = concerns(
        rule.then,
        payments=int(minutes.sum()),
        hits=int(hits.payments.sum()),
        added=tally(lambda rows: rows.effect == "added"),
        older_payments=int(older.sum()),
        older_added=tally(lambda rows: (rows.effect == "added") & rows.minute.isin(older.index)),
    )
    return Backtest(
        rule=rule.name,
        when=rule.when,
        then=rule.then,
        since=int(own_traffic.minute.min()) * MINUTE if len(traffic) else None,
        until=int(own_traffic.minute.max()) * MINUTE if len(traffic) else None,
        payments=int(own_traffic.payments.sum()),
        hit=hit,
        added=tally(lambda rows: (rows.backfill == only_backfill) & (rows.effect == "added")),
        by_model=int(own_hits.payments[own_hits.effect == "model"].sum()),
        by_rules=int(own_hits.payments[own_hits.effect == "rules"].sum()),
        overlaps=dict((+overlaps[only_backfill]).most_common()),
        in_backfill=tally(lambda rows: rows.backfill) if len(own_traffic) < len(traffic) else None,
        days=_days(own_traffic, own_hits, own_facts),
        examples=_examples(own_facts),
        notes=_notes(hit, traffic, own_facts, matcher, sample),
        concerns=worries,
        needs_confirmation=bool(worries),
    )


def _search(
    rule: Rule, matcher: Matcher, since: int, until: int, on_hits: Callable[[pa.Table], object]
) -> _Found:
    sample, overlaps = Sample(_HIT, MOST_WEIGHED), {False: Counter[str](), True: Counter[str]()}
    traffic, hits = [_by_minute(np.empty(0, np.int64), np.empty(0, bool))], [_summed(sample.rows)]
    for match in matcher.matches(since, until):
        backfill = recorded.are_backfill(match.chunk)
        traffic.append(_by_minute(match.chunk.times[match.tested], backfill[match.tested]))
        if len(match.rows):
            on_hits(rows := _hits(rule, match))
            sample.add(rows)
            hits.append(_summed(rows))
        for other, shared in match.others:
            for kind, counts in overlaps.items():
                counts[other.name] += int((shared & (backfill[match.rows] == kind)).sum())
    return _Found(pd.concat(traffic, ignore_index=True), pa.concat_tables(hits).to_pandas(), sample, overlaps)


def _hits(rule: Rule, match: Match) -> pa.Table:
    """With what the model and the other rules make of each, and whether the rule changes that."""
    rows = to_weigh(match.chunk, match.rows)
    before = pc.coalesce(rows["policy_action"], rows["action"]).to_numpy()
    if rule.then == "review":
        before[(rows["route"].to_numpy() == "review") & rows["policy_action"].is_null().to_numpy()] = "review"
    effects = np.where(before == rule.then, "model", "added")
    for other, shared in reversed(match.others):
        outranks = ACTION_NAMES.index(other.then) <= ACTION_NAMES.index(rule.then)
        before[shared], effects[shared] = other.then, "rules" if outranks else "added"
    return pa.table([*rows.columns, pa.array(before, pa.string()), effects], schema=_HIT)


def _by_minute(times: np.ndarray, backfill: np.ndarray) -> pd.DataFrame:
    cells, payments = np.unique(times // MINUTE * 2 + backfill, return_counts=True)
    return pd.DataFrame({"minute": cells // 2, "backfill": cells % 2 == 1, "payments": payments})


def _summed(hits: pa.Table) -> pa.Table:
    minutes = hits["timestamp"].cast(pa.int64()).to_numpy() // MINUTE
    spent = pc.max_element_wise(hits["amount"], 0.0)
    rows = pa.table(
        {"minute": minutes, "backfill": hits["backfill"], "effect": hits["effect"], "spent": spent}
    )
    sums = rows.group_by(["minute", "backfill", "effect"]).aggregate([("spent", "sum"), ("spent", "count")])
    return sums.rename_columns({"spent_sum": "amount", "spent_count": "payments"})


def _days(traffic: pd.DataFrame, hits: pd.DataFrame, facts: pd.DataFrame) -> list[Day]:
    counted = (
        (traffic, traffic.payments),
        (hits, hits.payments),
        (facts, facts.stands_for * (facts.label == 1)),
    )
    payments, hit, frauds = (counts.groupby(rows.minute * MINUTE // DAY).sum() for rows, counts in counted)
    return [
        Day(clock.stamp(day * DAY)[:10], int(payments[day]), int(hit.get(day, 0)), int(frauds.get(day, 0)))
        for day in payments.index.tolist()
    ]


def _examples(facts: pd.DataFrame) -> list[Example]:
    """The latest frauds, genuine payments and others, in equal numbers as far as there are any."""
    turns = facts.groupby(facts.label.fillna(-1)).cumcount(ascending=False)
    chosen = facts.loc[turns.nsmallest(EXAMPLES).index].sort_values("time", ascending=False)
    return [
        Example(
            transaction_id=row["transaction_id"],
            timestamp=row["time"],
            amount=row["amount"],
            is_fraud=None if pd.isna(row["label"]) else row["label"] == 1,
            before=None if pd.isna(row["before"]) else row["before"],
            effect=row["effect"],
        )
        for row in chosen.to_dict("records")
    ]


def _notes(
    hit: Tally, traffic: pd.DataFrame, facts: pd.DataFrame, matcher: Matcher, sample: Sample
) -> list[str]:
    if traffic.empty:
        return ["There is no payment in this period, so nothing is known of the rule."]
    unaudited = facts.declined.any() and facts.label[facts.declined].isna().all()
    notes = {
        "Nothing was decided in this period, so the figures are those of backfill.": traffic.backfill.all(),
        "Nothing is known yet of whether its hits are frauds.": hit.payments and hit.frauds + hit.genuine < 1,
        "So far only complaints are known, and too few to tell when silence means genuine.": (
            hit.frauds and hit.precision is None
        ),
        "Its hits that were declined have no audit, and a declined payment is never charged back.": unaudited,
        "Counters that the scorers did not record were derived from the payments.": matcher.recounted,
        f"Labels were read for one in {sample.every} of its hits.": sample.every > 1,
    }
    hindsight = "The list {} is read as it is today, which flatters a value that was added for its frauds."
    return [
        *(note for note, holds in notes.items() if holds),
        *map(hindsight.format, sorted(matcher.todays_lists)),
    ]
