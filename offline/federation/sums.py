"""The daily sums that simulated banks would have had from their coordinator."""

from heapq import merge
from itertools import groupby
from operator import itemgetter

from ...models.federated.sharing import Sharing
from ...stream.profiles.entities import keys_of
from ...stream.profiles.outcomes import closing_labels
from ...stream.profiles.profile import State
from ...stream.profiles.shared import shared_table
from ...stream.profiles.sketch import DailySum, capped, daily_sketches, table_of
from ..history import History
from .split import Split


def shared_tables(history: History, split: Split, sharing: Sharing, delay: int, least_banks: int) -> State:
    """Through the same sketches and caps as live. Each sum arrives just as its day closes."""
    batch, tables = history.transactions, State()
    labels = closing_labels(batch.times, history.labels, history.label_times, delay)
    for entity in sharing.entities:
        keys, owners, sums = keys_of(batch, entity), split.owners(history), {}
        banks = [
            daily_sketches(batch.times[own], keys.take(own), batch.amounts[own], labels[own])
            for own in (owners == name for name in split.names)
        ]
        for day, given in groupby(merge(*banks, key=itemgetter(0)), itemgetter(0)):
            if len(sketches := [capped(sketch, sharing.cap) for _, sketch in given]) >= least_banks:
                sums[day] = DailySum.of(sum(sketches[1:], sketches[0]))
        tables[shared_table(entity)] = table_of(sums)
    return tables
