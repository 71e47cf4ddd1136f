"""Keeping the outcomes of a model's entities up to date in the state store, from the ledger.

Values are counted afresh and overwritten, never added to, so that no restart counts a label twice.
`EVERYONE` is written last, and a table without it is unknown. So a scorer never takes a half-built table for
a clean record, and an updater that finds it changed knows that the store has lost something.
"""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from ...clock import DAY
from ...models.bundle import Contract
from ...stream.profiles.engine import profiles_of
from ...stream.profiles.entities import keys_of
from ...stream.profiles.outcome_tables import EVERYONE, count_reports, merge_days
from ...stream.profiles.outcomes import LONGEST_LABEL_DELAY, Outcomes
from ...stream.profiles.packing import Keys
from ...stream.state.stores import Store
from ..ledger.accusations import Accusations
from ..ledger.ledger import Ledger
from ..ledger.rederivation import days_of, only, transactions_of
from .stale_days import PROGRESS, StaleDays

MOST_REPORTS = 1_000_000
"""The latest labels of fraud that are followed."""
FOLLOWED = LONGEST_LABEL_DELAY + 180 * DAY
"""The age up to which an accused payment is followed, which outlasts every window of outcomes."""


class OutcomeUpdater:
    """The writer of the outcome tables that one contract reads."""

    def __init__(
        self,
        ledger: Ledger,
        store: Store,
        contract: Contract,
        accusations: Accusations | None = None,
        *,
        is_replay: bool = False,
    ) -> None:
        self._ledger, self._store, self._delay = ledger, store, contract.label_delay
        self._outcomes = profiles_of(contract).outcomes
        self._reported = [one for one in self._outcomes if one.reports]
        self._span = max(one.remembered_days for one in self._outcomes)
        self._contract = only(contract, [statistic for one in self._outcomes for statistic in one.statistics])
        self._stale = StaleDays(ledger, self._delay, self._span, is_replay=is_replay)

        self._accusations = accusations or Accusations(ledger, FOLLOWED, MOST_REPORTS)
        self._accused: pd.DataFrame | None = None
        """Those that the stored reports reflect."""
        self._standing = pd.Series(index=np.empty(0, np.int64), dtype=float)
        """When each of the reported frauds became known, by its entry."""
        self._values = pd.DataFrame(columns=[one.days for one in self._reported], dtype=object)
        """For each of them, its value of each entity."""
        self._everyone: dict[str, bytes] = {}
        """By table, worked out and not read back, so that a loss at any moment shows next time."""

    def refresh(self, now: int, withdrawn: Collection[str] = ()) -> None:
        tables = [table for one in self._outcomes for table in one.tables]
        state, _ = self._store.read(dict.fromkeys([*tables, PROGRESS], (EVERYONE,)))
        stored = {table: state.get(table, {}).get(EVERYONE, b"") for table in tables}
        reported, self._accused = self._accused if stored == self._everyone else None, None
        self._everyone, progress = stored, state.get(PROGRESS, {}).get(EVERYONE, b"")

        accused = self._accusations.follow(snapshot := self._ledger.snapshot(now))
        cleared = accused[~accused.is_fraud]
        due, reached = self._stale.due(progress, self._basis(withdrawn), snapshot, cleared)
        self._count_days(due, cleared, withdrawn)
        if (written := reached.encoded(self._basis(withdrawn))) != progress:
            self._store.put(PROGRESS, {EVERYONE: written})
        if self._reported and accused is not reported:
            self._count_reports(now, accused, anew=reported is None)
        self._accused = accused

    def _basis(self, withdrawn: Collection[str]) -> object:
        """If any of this is not as it was left, all days are counted again."""
        tables = [(one.days, one.remembered_days, self._everyone[one.days]) for one in self._outcomes]
        return self._delay, sorted(withdrawn), sorted(tables)

    def _count_days(self, runs: Sequence[range], cleared: pd.DataFrame, withdrawn: Collection[str]) -> None:
        everyone = {one.days: self._everyone[one.days] for one in self._outcomes}
        for run in runs:
            facts = self._ledger.closing_facts(run.start * DAY, run.stop * DAY - 1, self._delay)
            # A fraud is taken back even from a closed day, which stays labelled if that was its only label.
            facts.loc[facts.entry.isin(cleared.entry), "label"] = 0
            batch, _ = transactions_of(self._ledger, facts.entry.to_numpy(), self._contract)
            for one in self._outcomes:
                if days := days_of(facts, keys_of(batch, one.entity), withdrawn):
                    old = self._store.read({one.days: list(days)})[0].get(one.days, {})
                    old = {key: old.get(key, b"") for key in days} | {EVERYONE: everyone[one.days]}
                    merged = merge_days(old, days, one.remembered_days)
                    everyone[one.days] = merged.pop(EVERYONE)
                    self._store.put(one.days, {key: new for key, new in merged.items() if new != old[key]})
        for table, days_of_everyone in everyone.items():
            if days_of_everyone != self._everyone[table]:
                self._put(table, {EVERYONE: days_of_everyone})

    def _count_reports(self, now: int, accused: pd.DataFrame, *, anew: bool) -> None:
        """A label counts as it comes. One that was withdrawn or overruled takes its fraud back."""
        stands = accused.is_fraud & (accused.known_at >= now - self._span * DAY) & (accused.amount >= 0)
        standing = pd.Series(accused.known_at[stands].to_numpy(), accused.entry[stands].to_numpy())
        if anew:
            changed = accused.entry[stands | ~accused.is_fraud].to_numpy()
        else:
            old, new = self._standing.align(standing)
            changed = old.index[old != new].to_numpy()
        unread = np.setdiff1d(changed, self._values.index.to_numpy(np.int64))
        batch, unread = transactions_of(self._ledger, unread, self._contract)
        keys = {one.days: keys_of(batch, one.entity) for one in self._reported}
        read = {table: np.array([*names, None], object)[places] for table, (names, places) in keys.items()}
        values = pd.concat([self._values, pd.DataFrame(read, unread, dtype=object)])
        self._standing, self._values = standing, values.reindex(standing.index)

        known_at = np.asarray(standing, np.int64)
        everyone = count_reports(known_at, Keys([], np.full(len(standing), -1))).get(EVERYONE, b"")
        for one in self._reported:
            assert one.reports
            touched = values[one.days].reindex(changed).dropna().unique()
            rows = self._values[one.days].isin(touched).to_numpy()
            counted = count_reports(known_at[rows], Keys.of(self._values[one.days].to_numpy()[rows]))
            reports = {value: counted.get(value, b"") for value in touched}
            # Until the ledger has a fraud, the table may be one that `dubio backfill` has just written.
            self._put(one.reports, reports | ({EVERYONE: everyone} if len(accused) else {}))

    def _put(self, table: str, values: Mapping[str, bytes]) -> None:
        put_outcomes(self._store, table, values)
        self._everyone[table] = values.get(EVERYONE, self._everyone[table])


def put_outcomes(store: Store, table: str, values: Mapping[str, bytes]) -> None:
    store.put(table, dict(sorted(values.items(), key=lambda pair: pair[0] == EVERYONE)))


def backfill_outcomes(store: Store, outcomes: Outcomes, counted: Mapping[str, Mapping[str, bytes]]) -> None:
    """Write the tables of a history, over the same days of any that are there.

    Reports are left to the feedback service if it has written some, for it knows of later ones.
    """
    days = counted[outcomes.days]
    stored, _ = store.read({outcomes.days: list(days)} | dict.fromkeys(outcomes.tables[1:], (EVERYONE,)))
    put_outcomes(
        store, outcomes.days, merge_days(stored.get(outcomes.days, {}), days, outcomes.remembered_days)
    )
    if outcomes.reports and not stored.get(outcomes.reports):
        put_outcomes(store, outcomes.reports, counted[outcomes.reports])
