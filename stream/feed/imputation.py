"""Imputation: a broken input, and every feature derived from it, is replaced by its typical value."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...arrays import Bools, Floats
from ...models.bundle import Bundle
from ..batches import Transactions
from ..profiles.card_velocity import CARD_FEATURES
from ..profiles.merchant_risk import MERCHANT_FEATURES
from .symptoms import AMOUNT, CARD, MERCHANT, TIME

_DERIVED_FROM = {
    AMOUNT: ("amount", "card_amount_over_usual"),
    CARD: CARD_FEATURES,
    TIME: CARD_FEATURES,
    MERCHANT: (*MERCHANT_FEATURES, "card_merchant_is_new"),
}


def derived_without(withheld: Mapping[str, Bools], derived: Floats, bundle: Bundle) -> Floats:
    if not withheld:
        return derived
    names, replaced = bundle.contract.derived, np.zeros(derived.shape, bool)
    for name, rows in withheld.items():
        replaced |= np.outer(rows, np.isin(names, _DERIVED_FROM.get(name, ())))
    if TIME in withheld:  # where the date has lost them: a file of earlier years brings its own labels
        replaced |= np.isnan(derived) & np.outer(withheld[TIME], np.isin(names, MERCHANT_FEATURES))
    return np.where(
        replaced, bundle.model.encoder.typical[len(bundle.contract.schema.numeric) :][: len(names)], derived
    )


def transactions_without(withheld: Mapping[str, Bools], batch: Transactions, bundle: Bundle) -> Transactions:
    """The batch with withheld numbers imputed.

    Categories stay as they are, for the model already ignores one that is unknown or missing.
    """
    if not withheld:
        return batch
    numeric, typical = batch.features.numeric.copy(), bundle.model.encoder.typical
    for place, name in enumerate(batch.features.schema.numeric):
        if name in withheld:
            numeric[withheld[name], place] = typical[place]
    amounts = np.where(withheld.get(AMOUNT, False), bundle.usual.amounts.clip(min=0).mean(), batch.amounts)
    return replace(batch, amounts=amounts, features=replace(batch.features, numeric=numeric))
