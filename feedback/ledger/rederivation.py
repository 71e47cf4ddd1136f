"""Deriving profile features from the ledger, for rows that were scored before a model had them."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ... import clock
from ...arrays import Bools, Floats, Ints
from ...infra import health
from ...models.bundle import Contract
from ...models.data.features import Schema
from ...models.data.normalisation import fold
from ...models.data.profiles import CARD, MERCHANT, Statistic
from ...stream.batches import Transactions
from ...stream.codecs.scored import input_columns, read_inputs
from ...stream.profiles.derivation import derive
from ...stream.profiles.engine import apply, profiles_of
from ...stream.profiles.entities import keys_of
from ...stream.profiles.outcome_tables import count_days
from ...stream.profiles.packing import Keys
from ...stream.profiles.profile import State
from ...stream.profiles.sketch import cells_of
from ..labels.reject_inference import outcome_labels
from .ledger import Ledger
from .shared_sums import SharedSums

BATCH = 8192
MOST_ROWS = 5_000_000
"""That are read into memory to derive features anew."""

_log = logging.getLogger(__name__)


def inputs_of(ledger: Ledger, entries: Ints, contract: Contract, more: pa.Schema | None = None) -> pa.Table:
    """As `Ledger.rows`, the `input_columns` of a model and any `more`.

    A recorded feature stays as the scorer computed it. The others are derived as they would have been,
    or are unknown if that would take more than `MOST_ROWS`.
    """
    table = ledger.rows(entries, pa.unify_schemas([input_columns(contract), more or pa.schema({})]))
    found = table["entry"].to_numpy()
    lacking = _unrecorded(ledger, found, contract.profiled)
    for is_shared in {one.is_shared for one in lacking}:
        some = {one: rows for one, rows in lacking.items() if one.is_shared == is_shared}
        wanted, own = np.any(list(some.values()), axis=0), only(contract, list(some))
        derived = np.full((len(table), len(own.derived)), np.nan, np.float32)
        derived[wanted] = (
            _shared_anew(ledger, own, found[wanted])
            if is_shared
            else _derived_anew(ledger, own, found[wanted], table["timestamp"].filter(wanted))
        )
        for statistic, rows in some.items():
            name, values = f"derived.{statistic.name}", derived[:, own.derived.index(statistic.name)]
            filled = pc.if_else(rows, pa.array(values, from_pandas=True), table[name])
            table = table.set_column(table.column_names.index(name), name, filled)
    return table


def only(contract: Contract, statistics: Sequence[Statistic]) -> Contract:
    """The contract of these statistics alone, with just the features that they read."""
    read = {fold(name) for one in statistics for name in (*one.entity, *one.of)} - {*CARD, *MERCHANT}
    kinds = contract.schema.numeric, contract.schema.categorical
    numeric, categorical = (tuple(name for name in kind if fold(name) in read) for kind in kinds)
    of_rules = tuple(sorted(read - set(map(fold, contract.schema.names))))
    return replace(contract.declaring(statistics), schema=Schema(numeric, categorical + of_rules))


def transactions_of(ledger: Ledger, entries: Ints, contract: Contract) -> tuple[Transactions, Ints]:
    """Of those entries that are still there, and these entries."""
    sent = replace(contract, derived=(), statistics=())
    rows = ledger.rows(entries, input_columns(sent))
    return read_inputs(rows, sent)[0], rows["entry"].to_numpy()


def followed(transactions: Transactions, contract: Contract, state: State) -> Iterator[Floats]:
    """The derived features, batch by batch. `state` is brought up to the last."""
    for start in range(0, len(transactions), BATCH):
        health.alive("ledger")
        batch = transactions[start : start + BATCH]
        features, _, updates, _ = derive(batch, np.full(len(batch), clock.now()), state, contract)
        apply(updates, state)
        yield features


def days_of(closing_facts: pd.DataFrame, keys: Keys, withdrawn: Collection[str] = ()) -> dict[str, bytes]:
    """An entity's table of days, from some `Ledger.closing_facts` and their values of it."""
    labels, kept = outcome_labels(closing_facts, keys.places, withdrawn)
    times, amounts = closing_facts.time.to_numpy(), closing_facts.amount.to_numpy()
    return count_days(times[kept], keys.take(kept), amounts[kept], labels[kept])


def _unrecorded(ledger: Ledger, entries: Ints, statistics: Sequence[Statistic]) -> dict[Statistic, Bools]:
    """For each statistic that some of these rows were scored without, those rows."""
    lacking: dict[Statistic, Bools] = {}
    for schema, rows in ledger.layouts(entries) if statistics else ():
        for one in statistics:
            if schema.get_field_index(f"derived.{one.name}") < 0:
                lacking.setdefault(one, np.zeros(len(entries), bool))[rows] = True
    return lacking


def _derived_anew(ledger: Ledger, contract: Contract, entries: Ints, timestamps: pa.ChunkedArray) -> Floats:
    profiles, times = profiles_of(contract), timestamps.cast(pa.int64()).to_numpy()
    reach = max(
        [profiles.memory, *(one.remembered_days * clock.DAY + one.delay for one in profiles.outcomes)]
    )
    since, until = max(int(times.min()) - reach, 0), int(times.max())
    if (count := ledger.scored.count(since, until)) > MOST_ROWS:
        _log.warning("Older rows lack new profile features, which would take %d payments to derive.", count)
        return np.full((len(entries), len(contract.derived)), np.nan)
    facts = ledger.facts(ledger.snapshot(until), since)
    transactions, there = transactions_of(ledger, facts.entry.to_numpy(), contract)
    facts, places = facts[facts.entry.isin(there)], pd.Index(there)
    state = profiles.count_outcomes(transactions, facts.label.to_numpy(float), facts.known_at.to_numpy(float))
    if profiles.outcomes:
        closing = ledger.closing_facts(since, until, contract.label_delay)
        rows = places.get_indexer(pd.Index(closing.entry))
        closing, rows = closing[rows >= 0], rows[rows >= 0]
        for one in profiles.outcomes:
            state[one.days] = days_of(closing, keys_of(transactions, one.entity).take(rows))
    return _at(entries, places, followed(transactions, contract, state), contract)


def _shared_anew(ledger: Ledger, contract: Contract, entries: Ints) -> Floats:
    """These need no other rows, and of the sums only the cells of one batch at a time."""
    transactions, there = transactions_of(ledger, entries, contract)

    def of_batch(start: int) -> Floats:
        batch, state = transactions[start : start + BATCH], State()
        for one in profiles_of(contract).shared:
            days = one.days_read(int(batch.times.min()), int(batch.times.max()))
            cells = cells_of(keys_of(batch, one.entity).names)
            state[one.table] = SharedSums(ledger, one.entity).table(days, cells)
        return next(followed(batch, contract, state))

    return _at(entries, pd.Index(there), map(of_batch, range(0, len(there), BATCH)), contract)


def _at(entries: Ints, places: pd.Index, batches: Iterable[Floats], contract: Contract) -> Floats:
    """The entries' rows of the batches. A payment's second copy in the ledger is unknown."""
    derived = np.vstack([*batches, np.full(len(contract.derived), np.nan)])
    found: Floats = derived[places.get_indexer(pd.Index(entries))]
    return found
