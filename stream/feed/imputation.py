"""Imputation: a broken input, and every feature derived from it, is replaced by its typical value."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ...arrays import Bools, Floats
from ...models.bundle import Bundle
from ...models.data.profiles import MERCHANT, Source, Statistic
from ..batches import Transactions
from .symptoms import AMOUNT, TIME


def derived_without(withheld: Mapping[str, Bools], derived: Floats, bundle: Bundle) -> Floats:
    if not withheld:
        return derived
    names, replaced = bundle.contract.derived, np.zeros(derived.shape, bool)
    replaced[:, names.index(AMOUNT)] = withheld.get(AMOUNT, False)
    for statistic in bundle.contract.profiled:
        place = names.index(statistic.name)
        for name in withheld.keys() & _inputs_of(statistic):
            replaced[:, place] |= withheld[name]
        # Where the date has lost them: a file of earlier years brings its own labels.
        if TIME in withheld and statistic.source is Source.OUTCOMES:
            replaced[:, place] |= withheld[TIME] & np.isnan(derived[:, place])
    return np.where(
        replaced, bundle.model.encoder.typical[len(bundle.contract.schema.numeric) :][: len(names)], derived
    )


def _inputs_of(statistic: Statistic) -> set[str]:
    own = {"amount_over_usual": (AMOUNT,), "merchant_is_new": MERCHANT}.get(statistic.measure, ())
    return {*statistic.entity, *statistic.of, *own, *[TIME] * (statistic.source is not Source.OUTCOMES)}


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
