"""Copying a federation's daily sums into the state store, where scorers read them.

`EVERYONE` lists the days that the store has, and is written last. So a scorer never reads half a day, and
whatever the store loses is copied again.
"""

from collections.abc import Iterable

import numpy as np

from ...models.data.profiles import Entity
from ...stream.profiles.outcome_tables import BUCKET, EVERYONE, merge_days
from ...stream.profiles.shared import SharedOutcomes, shared_table
from ...stream.profiles.sketch import cells_of
from ...stream.state.stores import Store
from ..ledger.ledger import Ledger
from ..ledger.shared_sums import SharedSums
from .outcomes import put_outcomes


def copy_sums(ledger: Ledger, store: Store, shared: SharedOutcomes) -> None:
    sums, table = SharedSums(ledger, shared.entity), shared.table
    everyone = store.read({table: [EVERYONE]})[0].get(table, {}).get(EVERYONE, b"")
    days, stored = sums.days(), set(np.frombuffer(everyone, BUCKET)["day"].tolist())
    if lacking := [d for d in days if d >= days[-1] - shared.remembered_days and d not in stored]:
        new = sums.table(lacking)
        old = store.read({table: list(new)})[0].get(table, {})
        put_outcomes(store, table, merge_days(old, new, shared.remembered_days))


def erase_from_sums(
    ledger: Ledger, stores: Iterable[Store], entity: Entity, value: str, dry_run: bool
) -> int:
    """In the files, and then in the stores' copies. Returns the number of days that had the value."""
    sums, table, cells = SharedSums(ledger, entity), shared_table(entity), cells_of([value])[0]
    days = sums.erase(cells, dry_run=dry_run)
    for store in () if dry_run else stores:
        if copied := store.read({table: list(map(str, cells.tolist()))})[0].get(table):
            left = sums.table(sums.days(), cells)
            store.put(table, {name: left.get(name, b"") for name in copied})
    return days
