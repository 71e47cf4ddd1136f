"""Finding the ledger's payments that a rule is true of.

Cheap tests first drop the rows for which it cannot be true. They decide no hit: the scorer's own evaluator is
given all rows that remain, with the values that the scorer recorded or would have had.
"""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools, Floats, Ints
from ...models.data.normalisation import fold
from ...models.data.profiles import Counter
from ...stream.codecs.scored import FEATURE
from ...stream.rules import expressions as ex
from ...stream.rules.definitions import FRAUD_CARDS, Rule
from ...stream.rules.fields import ANSWERS, Field, Inputs, Lookup
from ...stream.rules.ruleset import RuleSet
from ..ledger.scan import Chunk
from . import recorded
from .counting import FraudCards, Recount
from .tally import Evidence

_T = TypeVar("_T", Field, Lookup, Counter)


class Match(NamedTuple):
    """A chunk's rows within the period, those that the rule hits, and which of these each other rule hits."""

    chunk: Chunk
    tested: Bools
    rows: Ints
    others: list[tuple[Rule, Bools]]
    """In order of precedence."""


class Matcher:
    """One search for a rule's hits. `others` gives the lists, and the rules to evaluate on those hits."""

    def __init__(self, rule: Rule, others: RuleSet, evidence: Evidence, block_cards: int) -> None:
        self._rule, self._evidence, self._block_cards = rule, evidence, block_cards
        self._members = {definition.name: members for definition, members in others.lists.items()}
        live = [one for one in others.in_order if one.mode == "live" and one.name != rule.name]
        self._rules = RuleSet([*live, rule])
        self._recounts = {counter: Recount(counter, evidence) for counter in self._rules.counters}
        self.todays_lists: set[str] = set()
        """Those whose present values stood in for lookups that were not recorded."""

    @property
    def recounted(self) -> list[Counter]:
        return [counter for counter, recount in self._recounts.items() if recount.is_needed]

    def matches(self, since: int, until: int) -> Iterator[Match]:
        """For the payments from `since` up to, but not including, `until`."""
        ledger, snapshot = self._evidence.ledger, self._evidence.snapshot
        start = since - max((one.reach for one in self._recounts.values()), default=0)
        chunks = ledger.scan(snapshot, since, until) if self._recounts else ()
        unrecorded = {one for chunk in chunks for one in self._recounts if not _is_recorded(one, chunk)}
        lacking = [recount for counter, recount in self._recounts.items() if counter in unrecorded]
        found = np.zeros(snapshot.rows if lacking else 0, bool)
        for chunk in ledger.scan(snapshot, start, until) if lacking else ():
            bounded = (one for one in lacking if one.has_bound and one.counter in self._rule.parsed.counters)
            bounds = {one.counter: one.bound(chunk) for one in bounded}
            rows = self._candidates(chunk, (since <= chunk.times) & (chunk.times < until), bounds)
            found[chunk.entries[rows]] = True
            for recount in lacking:
                if not _is_recorded(recount.counter, chunk):
                    recount.need(chunk, rows)

        for chunk in ledger.scan(snapshot, start if lacking else since, until):
            tested = (since <= chunk.times) & (chunk.times < until)
            rows = np.flatnonzero(found[chunk.entries]) if lacking else self._candidates(chunk, tested, {})
            counters = {one.counter: one.followed(chunk) for one in lacking}
            yield self._match(chunk, tested, rows, counters)

    def _match(self, chunk: Chunk, tested: Bools, rows: Ints, counters: Mapping[Counter, Floats]) -> Match:
        if not len(rows):
            return Match(chunk, tested, rows, [])
        inputs = self._inputs(chunk, rows, [one.parsed.condition for one in self._rules.rules], counters)
        times = inputs.batch.times
        if any(one.until for one in self._rules.rules):
            times = np.minimum(times, recorded.decided_at(chunk, rows))
        hits = dict(self._rules.hits(inputs, times))
        own = hits.pop(self._rule, np.zeros(len(rows), bool))
        return Match(chunk, tested, rows[own], [(rule, theirs[own]) for rule, theirs in hits.items()])

    def _candidates(self, chunk: Chunk, among: Bools, bounds: Mapping[Counter, Floats]) -> Ints:
        return self._possible(self._rule.parsed.condition, True, chunk, np.flatnonzero(among), bounds)

    def _possible(
        self, condition: ex.Condition, truth: bool, chunk: Chunk, rows: Ints, bounds: Mapping[Counter, Floats]
    ) -> Ints:
        """Those of the rows in which it may have this truth value, whatever the unrecorded counters are."""
        if not len(rows):
            return rows
        match condition:
            case ex.Not(inner):
                return self._possible(inner, not truth, chunk, rows, bounds)
            case ex.All(parts) if truth:
                for part in sorted(parts, key=lambda part: _cost(part, chunk)):
                    rows = self._possible(part, True, chunk, rows, bounds)
                return rows
            case ex.All(parts):
                return np.unique(
                    np.concatenate([self._possible(p, False, chunk, rows, bounds) for p in parts])
                )
            case ex.TextAmong(field, choices) if (
                truth and (field.is_id or recorded.is_sent(chunk, field)) and 8 * len(rows) > len(chunk)
            ):
                holds = pc.is_in(recorded.compared(chunk, field), pa.array(choices, pa.string()))
                return rows.compress(np.asarray(holds, bool)[rows])
            case ex.Comparison(ex.Counted(counter), ">" | ">=", ex.Constant()) if truth and counter in bounds:
                pass
            case _ if not all(_is_recorded(one, chunk) for one in _read([condition], Counter)):
                return rows
        return rows[condition.where(truth, self._inputs(chunk, rows, [condition], bounds))]

    def _inputs(
        self, chunk: Chunk, rows: Ints, conditions: list[ex.Condition], counters: Mapping[Counter, Floats]
    ) -> Inputs:
        """What the conditions read. `counters` stand in for those that the chunk has not recorded."""
        fields, derived = _read(conditions, Field), recorded.columns_of(chunk, recorded.DERIVED)
        names = {one.name for one in fields} | {fold(one.name) for one in _read(conditions, Counter)}
        columns = derived | {name: name for name in ANSWERS}
        computed = {fold(counter.name): values[rows] for counter, values in counters.items()}
        computed |= {name: recorded.numbers(chunk, columns[name], rows) for name in names & columns.keys()}
        inputs = Inputs(recorded.transactions(chunk, rows, fields), computed)
        for lookup in _read(conditions, Lookup):
            inputs.listed[lookup] = self._looked_up(lookup, chunk, rows, inputs)
        return inputs

    def _looked_up(self, lookup: Lookup, chunk: Chunk, rows: Ints, inputs: Inputs) -> Floats:
        answers = recorded.numbers(chunk, lookup.column, rows)
        unasked = recorded.are_backfill(chunk)[rows] | (lookup.column not in chunk)
        members = (
            self._fraud_cards
            if lookup.list == FRAUD_CARDS.name and unasked.any()
            else self._members.get(lookup.list)
        )
        if members is None or not unasked.any():
            return answers
        self.todays_lists |= {lookup.list} - {FRAUD_CARDS.name}
        return np.where(
            unasked, members.look_up(inputs.compared(lookup.field)[1], inputs.batch.times), answers
        )

    @cached_property
    def _fraud_cards(self) -> FraudCards:
        return FraudCards(self._evidence, self._block_cards)


def _is_recorded(counter: Counter, chunk: Chunk) -> bool:
    return fold(counter.name) in recorded.columns_of(chunk, recorded.DERIVED)


def _read(conditions: Iterable[ex.Condition], kind: type[_T]) -> set[_T]:
    return {part for part in ex.parts_of(tuple(conditions)) if isinstance(part, kind)}


def _cost(condition: ex.Condition, chunk: Chunk) -> int:
    """Numbers are the cheapest to read, then categories, and then ids and what lies in `kept`."""
    stored = recorded.columns_of(chunk, FEATURE)

    def cost(field: Field) -> int:
        if not recorded.is_sent(chunk, field):
            return 2 * field.is_text
        return int(chunk.schema.field(stored[field.name]).type == pa.string()) if field.name in stored else 3

    return sum(map(cost, _read([condition], Field))) + 4 * len(_read([condition], Lookup))
