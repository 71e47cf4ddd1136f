"""Suggesting a rule for some cases: gathering them and ordinary payments, and back-testing the best."""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
from msgspec import Struct

from ...arrays import Bools, Floats, Ints
from ...clock import DAY
from ...errors import InputError
from ...models.data.profiles import CARD, MERCHANT, Counter
from ...stream.profiles.packing import Keys
from ...stream.redaction.card_numbers import mask
from ...stream.rules.definitions import Rule
from ...stream.rules.fields import FEATURES, NUMBERS, TEXTS, Field, Inputs
from ...stream.rules.ruleset import RuleSet
from . import recorded
from .backtest import PERIOD, Backtest, backtest
from .clauses import Column, clauses_of, is_id_like
from .counting import Recount, located
from .induction import best_rule
from .tally import Evidence

FEWEST_CASES, USUAL_CASES, MOST_CASES = 5, 20, 500
FEWEST_OTHERS, MOST_OTHERS, MOST_VALUES = 1000, 60_000, 6_000_000
STRETCHES = 12
"""The other payments are taken in so many runs of neighbours, whose counters then read the same rows."""
MOST_KEYS = 6
BUSY_DAY = 30_000
"""With more payments a day, counters look back an hour at most."""


class Suggestion(Struct, frozen=True, kw_only=True):
    """A rule for some cases, in shadow mode, with its back-test; or the reason why there is none."""

    cases: int
    covered: int = 0
    """The cases that it would have hit."""
    rule: Rule | None = None
    backtest: Backtest | None = None
    why_none: str | None = None


def suggest(
    evidence: Evidence, ids: Sequence[str] | None, others: RuleSet, block_cards: int | None
) -> Suggestion:
    cases = _cases(evidence, ids)
    if len(cases) < FEWEST_CASES:
        why = f"A suggestion takes {FEWEST_CASES} cases, and the ledger has {len(cases)}."
        return Suggestion(cases=len(cases), why_none=why)
    entries, times, is_earlier, daily = _ordinary(evidence, cases)
    if len(entries) < FEWEST_OTHERS:
        why = f"Judging a rule takes {FEWEST_OTHERS:,} other payments, and the ledger has {len(entries):,}."
        return Suggestion(cases=len(cases), why_none=why)

    own_entries, own_times = cases.entry.to_numpy(), cases.time.to_numpy()
    fields = _fields(evidence, own_entries, own_times)
    every = len(entries) * len(fields) // MOST_VALUES + 1
    entries, times = np.append(own_entries, entries[::every]), np.append(own_times, times[::every])
    columns = _columns(evidence, entries, times, fields)
    columns += _counters(evidence, entries, times, columns, len(cases), daily)
    ordinary = np.arange(len(entries)) >= len(cases)
    if not is_earlier:
        ordinary &= ~_linked(columns, len(cases))
    clauses = (one for column in columns for one in clauses_of(column, len(cases), ordinary))
    found = best_rule(clauses, len(cases), int(ordinary.sum())) if ordinary.sum() >= FEWEST_OTHERS else []
    if not found:
        why = (
            "No short rule hits most of these cases and spares ordinary payments. They may be of several "
            "kinds: choose those that look alike."
        )
        return Suggestion(cases=len(cases), why_none=why)

    taken = {one.name for one in others.rules} | {one.name for one in others.lists}
    stem = (
        re.sub(r"[^a-z0-9]+", "-", "-".join(dict.fromkeys(one.word for one in found)))[:56].strip("-")
        or "rule"
    )
    name = next(
        name for n in range(1, len(taken) + 2) if (name := f"{stem}-{n}" if n > 1 else stem) not in taken
    )
    rule = Rule(name=name, when=" AND ".join(one.text for one in found), then="decline", mode="shadow")
    covered: list[int] = []
    tested = backtest(
        rule,
        evidence,
        others,
        since=min(evidence.snapshot.at - PERIOD, int(own_times.min())),
        block_cards=block_cards,
        on_hits=lambda hits: covered.append(int(np.isin(own_entries, hits["entry"]).sum())),
    )
    return Suggestion(cases=len(cases), covered=sum(covered), rule=rule, backtest=tested)


def _cases(evidence: Evidence, ids: Sequence[str] | None) -> pd.DataFrame:
    """Their facts, in time order."""
    if ids is None:
        recent = evidence.frauds[evidence.frauds.time >= evidence.snapshot.at - PERIOD]
        return recent.sort_values(["time", "entry"]).tail(USUAL_CASES)
    if len(ids) > MOST_CASES:
        raise InputError(f"A rule is suggested from {MOST_CASES} cases at most, and these are {len(ids):,}.")
    facts = evidence.facts(evidence.find(pa.array(wanted := [one.strip() for one in ids], pa.string())))
    if absent := sorted(set(wanted) - set(facts.transaction_id)):
        raise InputError(
            f'The ledger has no payment "{mask(absent[0][:80])}". '
            "Check the id. A new one takes a few seconds."
        )
    return facts


def _ordinary(evidence: Evidence, cases: pd.DataFrame) -> tuple[Ints, Ints, bool, float]:
    """Entries and times of payments that are not known frauds, whether they precede the cases, and a day's.

    An attack's other payments have no label yet, and would make a good rule look bad. So these come from
    before the first case, if there are enough.
    """
    first, spared = int(cases.time.min()), np.append(evidence.frauds.entry, cases.entry)

    def runs(until: int) -> Iterator[tuple[Ints, Ints]]:
        for chunk in evidence.ledger.scan(evidence.snapshot, first - PERIOD, until):
            rows = (first - PERIOD <= chunk.times) & (chunk.times < until) & ~np.isin(chunk.entries, spared)
            yield chunk.entries[rows], chunk.times[rows]

    for until in (first, evidence.snapshot.at + DAY):
        if (total := sum(len(own) for own, _ in runs(until))) >= 2 * FEWEST_OTHERS:
            break
    found, seen = [np.empty((2, 0), np.int64)], 0
    for run in runs(until):
        chosen = (seen + np.arange(len(run[0]))) % (total // STRETCHES + 1) < MOST_OTHERS // STRETCHES
        found.append(np.array(run)[:, chosen])
        seen += len(chosen)
    entries, times = np.hstack(found)
    order = times.argsort(kind="stable")
    return entries[order], times[order], until == first, total / max(len(np.unique(times // DAY)), 1)


def _fields(evidence: Evidence, entries: Ints, times: Ints) -> list[Field]:
    """The payment's own that say something of it, and all features that the cases were sent with."""
    names, derived = set[str](), set[str]()
    for chunk, rows, _ in located(entries, times, evidence):
        names |= recorded.feature_names(chunk, rows)
        derived |= recorded.columns_of(chunk, recorded.DERIVED).keys()
    own = [Field(name) for name in ("amount", "currency", *CARD, *MERCHANT)]
    return own + [Field(name, name in (*TEXTS, *NUMBERS, *derived)) for name in sorted(names)]


def _columns(evidence: Evidence, entries: Ints, times: Ints, fields: list[Field]) -> list[Column]:
    texts = {field: np.full(len(entries), None) for field in fields}
    numbers = {field: np.full(len(entries), np.nan) for field in fields}
    for chunk, rows, places in located(entries, times, evidence):
        inputs = Inputs(recorded.transactions(chunk, rows, fields), {})
        for field in fields:
            if not field.is_text:
                numbers[field][places] = inputs.numbers(field)
            is_measured = inputs.has_numbers(field) and np.any(inputs.numbers(field) % 1 > 0)
            if not (field.is_number or is_measured):
                keys = inputs.compared(field)[1]
                texts[field][places] = np.array([*keys.names, None], object)[keys.places]
    return [Column.of(field, Keys.of(texts[field]), numbers[field]) for field in fields]


def _counters(
    evidence: Evidence, entries: Ints, times: Ints, columns: list[Column], cases: int, daily: float
) -> list[Column]:
    """Counts and numbers of cards by the id-like columns, where most cases follow other payments."""
    ids = (one for one in columns if is_id_like(one) and not one.text.startswith(f"{FEATURES}."))
    known = [
        (len(one.keys.names), one) for one in ids if one.keys and (one.keys.places[:cases] >= 0).mean() > 0.5
    ]
    by_name = {one.name: one for _, one in sorted(known, key=itemgetter(0), reverse=True)[:MOST_KEYS]}
    counters = [
        Counter((name,), measure, window, of)
        for name in by_name
        for window in (("10m", "1h") if daily > BUSY_DAY else ("1h", "1d"))
        for measure, of in (("count", ()), ("uniques", MERCHANT if (name,) == CARD else CARD))
    ]
    of_cases = _derived(evidence, entries[:cases], times[:cases], counters)
    promising = [one for one in counters if (of_cases[one] >= 2).mean() >= 0.5]
    values = _derived(evidence, entries, times, promising)
    return [Column.of_counter(one, values[one], by_name[one.entity[0]]) for one in promising]


def _derived(
    evidence: Evidence, entries: Ints, times: Ints, counters: list[Counter]
) -> dict[Counter, Floats]:
    recounts = [Recount(counter, evidence) for counter in counters]
    values = {counter: np.full(len(entries), np.nan) for counter in counters}
    for chunk, rows, _ in located(entries, times, evidence) if counters else ():
        for recount in recounts:
            recount.need(chunk, rows)
    since = int(times.min()) - max((one.reach for one in recounts), default=0)
    for chunk in evidence.ledger.scan(evidence.snapshot, since, int(times.max())) if counters else ():
        _, rows, places = np.intersect1d(chunk.entries, entries, assume_unique=True, return_indices=True)
        for recount in recounts:
            values[recount.counter][places] = recount.followed(chunk)[rows]
    return values


def _linked(columns: list[Column], cases: int) -> Bools:
    """The payments that share an id, such as an address but not a merchant, with half of the cases."""
    linked = np.zeros(len(columns[0].numbers), bool)
    for column in columns:
        if column.keys and not column.counter and is_id_like(column) and (column.name,) != MERCHANT:
            values, counts = np.unique(column.keys.places[:cases], return_counts=True)
            linked |= np.isin(column.keys.places, values[(2 * counts >= cases) & (values >= 0)])
    return linked
