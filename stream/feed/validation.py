"""Row-level input validation, for the code that prepares a bundle and so has no feed monitor yet."""

from ...arrays import Bools
from ...models.bundle import Contract
from ...models.data.validation import Completeness, Novelty
from ..batches import Transactions
from ..currencies import foreign
from ..profiles.derivation import feed


def forced_reviews(
    batch: Transactions, contract: Contract, completeness: Completeness, novelty: Novelty
) -> Bools:
    """The rows whose own data is in doubt. A review budget and a distilled model are fitted without them."""
    received = feed(batch, contract)
    return completeness.incomplete(received) | novelty.unfamiliar(received) | foreign(batch, contract)
