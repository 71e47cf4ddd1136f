"""Keeping the outcomes of a model's entities up to date in the state store, from the ledger.

Values are counted afresh and overwritten, never added to, so that no restart counts a label twice.
`EVERYONE` is written last, and a table without it is unknown. So a scorer never takes a half-built table for
a clean record, and an updater that finds it changed knows that the store has lost something.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from ...arrays import Ints
from ...clock import DAY, LATEST
from ...models.bundle import Contract
from ...stream.profiles.engine import profiles_of
from ...stream.profiles.entities import keys_of
from ...stream.profiles.outcome_tables import EVERYONE, count_reports, merge_days
from ...stream.profiles.outcomes import LONGEST_LABEL_DELAY, Outcomes
from ...stream.profiles.packing import Keys
from ...stream.state.stores import Store
from ..ledger.accusations import Accusations
from ..ledger.ledger import Ledger, Snapshot
from ..ledger.rederivation import days_of, only, transactions_of

MOST_REPORTS = 1_000_000
"""The latest labels of fraud that are followed."""
FOLLOWED = LONGEST_LABEL_DELAY + 180 * DAY
"""The age up to which an accused payment is followed, which outlasts every window of outcomes."""


class OutcomeUpdater:
    """The writer of the outcome tables that one contract reads."""

    def __init__(
        self, ledger: Ledger, store: Store, contract: Contract, accusations: Accusations | None = None
    ) -> None:
        self._ledger, self._store, self._delay = ledger, store, contract.label_delay
        self._outcomes = profiles_of(contract).outcomes
        self._reported = [one for one in self._outcomes if one.reports]
        self._span = max(one.remembered_days for one in self._outcomes)
        self._contract = only(contract, [statistic for one in self._outcomes for statistic in one.statistics])

        self._accusations = accusations or Accusations(ledger, FOLLOWED, MOST_REPORTS)
        self._accused: pd.DataFrame | None = None
        self._values = pd.DataFrame(columns=[one.days for one in self._reported], dtype=object)
        """For each accused payment, by its entry, its value of each entity."""
        self._reports: dict[str, dict[str, bytes]] = {}
        self._everyone: dict[str, bytes] = {}
        """By table, worked out and not read back, so that a loss at any moment shows next time."""
        self._counted: tuple[Snapshot, set[str]] | None = None

    def refresh(self, now: int, withdrawn: Collection[str] = ()) -> None:
        tables = [table for one in self._outcomes for table in one.tables]
        state, _ = self._store.read(dict.fromkeys(tables, (EVERYONE,)))
        stored = {table: state.get(table, {}).get(EVERYONE, b"") for table in tables}
        snapshot, counted, self._counted = self._ledger.snapshot(now), self._counted, None
        if not counted or stored != self._everyone or counted[1] != set(withdrawn):
            self._everyone, self._accused, self._reports, counted = stored, None, {}, None
        accused = self._accusations.follow(snapshot)
        self._count_days(snapshot, counted[0] if counted else None, accused, withdrawn)
        if self._reported and accused is not self._accused:
            self._count_reports(snapshot, accused)
        self._accused = accused
        self._counted = snapshot, set(withdrawn)

    def _count_days(
        self, snapshot: Snapshot, before: Snapshot | None, accused: pd.DataFrame, withdrawn: Collection[str]
    ) -> None:
        """Count what may have changed, up to the day after the next to close: a scorer must find it ready."""
        ledger, delay = self._ledger, self._delay
        closing = (snapshot.at - delay) // DAY
        first, cleared = closing - self._span, accused[~accused.is_fraud]
        if before and self._accused is not None:
            taken_back = cleared.time[~cleared.entry.isin(self._accused.entry[~self._accused.is_fraud])]
            changed = (
                int(taken_back.to_numpy().min(initial=LATEST)) // DAY,
                (before.at - delay) // DAY + 2,
                ledger.scored.oldest_after(before.rows) // DAY,
                (ledger.labels.oldest_after(before.labels) - delay) // DAY - 1,
            )
            first = max(first, min(changed))
        if first > closing + 1:
            return
        facts = ledger.closing_facts(first * DAY, (closing + 2) * DAY - 1, delay)
        # A fraud is taken back even from a closed day, which stays labelled if that was its only label.
        facts.loc[facts.entry.isin(cleared.entry), "label"] = 0
        for one, keys in self._keys(self._outcomes, facts.entry.to_numpy()):
            if days := days_of(facts, keys, withdrawn):
                old = self._store.read({one.days: list(days)})[0].get(one.days, {})
                own = merge_days(
                    {EVERYONE: self._everyone[one.days]}, {EVERYONE: days[EVERYONE]}, one.remembered_days
                )
                merged = merge_days(old, days, one.remembered_days)
                self._put(one.days, {key: new for key, new in merged.items() if new != old.get(key)} | own)

    def _count_reports(self, snapshot: Snapshot, accused: pd.DataFrame) -> None:
        """A label counts as it comes. One that was withdrawn or overruled takes its fraud back."""
        new = np.setdiff1d(entries := accused.entry.to_numpy(), self._values.index.to_numpy(np.int64))
        values = {
            one.days: np.array([*names, None], object)[places]
            for one, (names, places) in self._keys(self._reported, new)
        }
        self._values = pd.concat([self._values, pd.DataFrame(values, new, dtype=object)]).loc[entries]

        is_recent = accused.known_at >= snapshot.at - self._span * DAY
        stands = (accused.is_fraud & is_recent & (accused.amount >= 0)).to_numpy()
        for one in self._reported:
            assert one.reports
            names, places = Keys.of(self._values[one.days].to_numpy())
            counted = count_reports(accused.known_at[stands].to_numpy(np.int64), Keys(names, places[stands]))
            reports, written = dict.fromkeys(names, b"") | counted, self._reports.get(one.reports, {})
            changed = {key: value for key, value in reports.items() if value != written.get(key)}
            # Until the ledger has a fraud, the table may be one that `dubio backfill` has just written.
            self._put(one.reports, changed | ({EVERYONE: counted.get(EVERYONE, b"")} if len(accused) else {}))
            self._reports[one.reports] = reports

    def _keys(self, outcomes: Sequence[Outcomes], entries: Ints) -> Iterator[tuple[Outcomes, Keys]]:
        batch = transactions_of(self._ledger, entries, self._contract)
        return ((one, keys_of(batch, one.entity)) for one in outcomes)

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
