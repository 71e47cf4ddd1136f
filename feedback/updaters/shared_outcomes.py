"""Copying a federation's daily sums into the state store, where scorers read them.

`EVERYONE` lists the days that the store has, and is written last. So a scorer never reads half a day, and
whatever the store loses is copied again.
"""

import numpy as np

from ...stream.profiles.outcome_tables import BUCKET, EVERYONE, merge_days
from ...stream.profiles.shared import SharedOutcomes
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
