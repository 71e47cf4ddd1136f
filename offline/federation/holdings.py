"""Each simulated bank's training, validation and test sets."""

from dataclasses import dataclass, replace

from ...errors import InputError
from ...feedback.retraining.contest import HELD_OUT
from ...models.bundle import Contract
from ...models.data.examples import Examples
from ...models.training.fit import validation_start
from ...stream.batches import Transactions
from ..examples import training_rows
from ..period import Period
from .split import Split, part_of

FEWEST_FRAUDS = 10


@dataclass(frozen=True)
class Holdings:
    """One bank's training, validation and test rows."""

    past: Examples
    start_of_validation: int
    test: Examples
    validated: Transactions
    """Those of the validation rows."""

    @property
    def early(self) -> Examples:
        return self.past[: self.start_of_validation]

    @property
    def validation(self) -> Examples:
        return self.past[self.start_of_validation :]


def deal(past: Period, test: Period, contract: Contract, split: Split) -> dict[str, Holdings]:
    """Split a history among banks.

    All validate from the same time on, or one would learn what another is about to meet. The share of
    the frauds that they hold out is that of the new rows at a live gate.
    """
    rows = past.rows
    if (rows.labels == 1).sum() < FEWEST_FRAUDS:
        raise InputError(f"The history has fewer than {FEWEST_FRAUDS} frauds. Give more, or check --label.")
    boundary = rows.transactions.times[validation_start(rows.labels == 1, HELD_OUT)]
    past_owners, test_owners, banks = split.owners(past.history), split.owners(test.history), {}
    for name in split.names:
        own = part_of(past, past_owners == name)
        later = part_of(replace(test, until=None), test_owners == name)
        early = own.rows.labels[own.rows.transactions.times < boundary]
        if min(frauds := int((early == 1).sum()), genuine := int((early == 0).sum())) < FEWEST_FRAUDS:
            raise InputError(
                f'"{name}" would have {frauds:,} frauds and {genuine:,} genuine rows to learn from, and '
                f"needs {FEWEST_FRAUDS} of each. Ask for fewer --banks, or split by another column."
            )
        used, examples = training_rows(own, contract)
        start = int(used.transactions.times.searchsorted(boundary))
        banks[name] = Holdings(
            examples,
            start,
            training_rows(later, contract)[1] if len(later.rows) else examples[:0],
            used.transactions[start:],
        )
    return banks
