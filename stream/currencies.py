"""ISO 4217 codes and minor units, exchange rates, and converting amounts to the model's currency."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from iso4217 import Currency

from ..arrays import FLOAT32_MAX, Bools, Floats, Ints, Texts
from ..errors import InputError
from ..models.bundle import Contract
from ..models.data.features import Schema
from .batches import Transactions
from .profiles.packing import Keys

ORIGINAL_CURRENCY = "original_currency"
"""The feature that says what a payment was made in. A model has it if its history had converted payments."""
USUAL_EXPONENT = 2
"""For a code that ISO 4217 does not list."""

_log = logging.getLogger(__name__)


def from_minor_units(amounts: Floats, currencies: Texts, default: str | None) -> Floats:
    """Amounts in major units; NaN where neither the row nor `default` names a currency.

    >>> from_minor_units(np.full(4, 1250.0), np.array(["EUR", "JPY", "KWD", None]), "EUR").tolist()
    [12.5, 1250.0, 1.25, 12.5]
    """
    codes, places = Keys.of(currencies)
    exponents = [_exponents().get(code, USUAL_EXPONENT) if code else np.nan for code in (*codes, default)]
    major: Floats = amounts / (10.0 ** np.array(exponents))[places]
    return major


@dataclass(frozen=True)
class Rates:
    """Exchange rates: from each date on, what one unit of a currency is worth in the model's."""

    series: Mapping[str, tuple[Ints, Floats]] = field(default_factory=dict)
    """By currency: the starts of the dates in order, as if they were in UTC, and the rates."""

    @classmethod
    def of(cls, rows: Iterable[tuple[int, str, float]]) -> Self:
        """From (date, currency, rate), in any order."""
        table = pd.DataFrame(rows, columns=["date", "currency", "rate"]).sort_values("date")
        parts = table.groupby("currency")
        return cls({str(code): (part.date.to_numpy(), part.rate.to_numpy(float)) for code, part in parts})

    def at(self, currencies: Texts, times: Ints) -> Floats:
        """The rate that held for each payment; NaN where none did yet."""
        (codes, places), rates = Keys.of(currencies), np.full(len(times), np.nan)
        for place, code in enumerate(codes):
            if code in self.series:
                (starts, values), rows = self.series[code], places == place
                rates[rows] = np.append(np.nan, values)[starts.searchsorted(times[rows], "right")]
        return rates


NO_RATES = Rates()


class RatesFile:
    """The rates in a file that is replaced as new ones come. While it cannot be read, the last ones hold."""

    def __init__(self, path: Path, read: Callable[[Path], Rates]) -> None:
        self._path, self._read = path, read
        self._version, self._rates = self._stat(), read(path)

    def __call__(self) -> Rates:
        if (version := self._stat()) != self._version:
            self._version = version
            try:
                self._rates = self._read(self._path)
                _log.info("New rates are read from %s.", self._path)
            except InputError as error:
                _log.warning("The earlier rates stay in force: %s", error)
        return self._rates

    def _stat(self) -> tuple[int, ...] | None:
        with suppress(OSError):
            status = self._path.stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None


def foreign(batch: Transactions, contract: Contract) -> Bools:
    """The transactions whose amounts are not in the model's currency."""
    others = set(batch.currencies.tolist()) - {None, contract.currency} if contract.currency else set()
    if not others:
        return np.zeros(len(batch), bool)
    return np.fromiter(map(others.__contains__, batch.currencies.tolist()), bool, len(batch))


def convert(batch: Transactions, contract: Contract, rates: Rates = NO_RATES) -> Transactions:
    """The batch in the model's currency, as far as billing amounts and rates allow.

    A payment's own billing amount outranks the rates. A converted payment keeps its original amount and
    currency, and any other stays as it is. Converting twice changes nothing.
    """
    if contract.currency and (rates.series or batch.billing_amounts is not None):
        amounts = _converted_amounts(batch, contract, rates)
        if (converted := np.abs(amounts) <= FLOAT32_MAX).any():
            batch = replace(
                batch,
                amounts=np.where(converted, amounts, batch.amounts),
                currencies=np.where(converted, np.array(contract.currency, object), batch.currencies),
                original_amounts=np.where(converted, batch.amounts, np.nan),
                original_currencies=np.where(converted, batch.currencies, np.array(None)),
            )
    return _with_original_currency(batch, contract)


def _converted_amounts(batch: Transactions, contract: Contract, rates: Rates) -> Floats:
    """NaN for a payment that needs no conversion, or cannot have one."""
    amounts, rows = np.full(len(batch), np.nan), np.flatnonzero(foreign(batch, contract))
    times = batch.times[rows]
    if zone := contract.roles.time_zone:  # a rate's date begins at local midnight
        local = pd.to_datetime(times.astype("datetime64[ms]"), utc=True).tz_convert(zone).tz_localize(None)
        times = local.to_numpy("datetime64[ms]").astype(np.int64)
    amounts[rows] = batch.amounts[rows] * rates.at(batch.currencies[rows], times)

    if batch.billing_amounts is not None:
        # Fixed layouts write 0 where nothing has been billed yet.
        is_stated = (np.abs(batch.billing_amounts) > 0) | (batch.billing_amounts == batch.amounts)
        billed = is_stated & (batch.currencies != contract.currency)
        if batch.billing_currencies is not None:
            billed &= ~batch.billing_currencies.astype(bool) | (batch.billing_currencies == contract.currency)
        if batch.original_amounts is None:
            # A billing amount is often stated without the refund's sign.
            amounts[billed] = np.copysign(batch.billing_amounts, batch.amounts)[billed]
    return amounts


def _with_original_currency(batch: Transactions, contract: Contract) -> Transactions:
    if ORIGINAL_CURRENCY not in contract.roles.filled:
        return batch
    schema, categorical = batch.features.schema, batch.features.categorical
    paid_in = np.where(batch.currencies.astype(bool), batch.currencies, np.array(contract.currency, object))
    if batch.original_currencies is not None:
        paid_in = np.where(batch.original_currencies.astype(bool), batch.original_currencies, paid_in)
    others = tuple(name for name in schema.categorical if name != ORIGINAL_CURRENCY)
    features = replace(
        batch.features,
        schema=Schema(schema.numeric, (*others, ORIGINAL_CURRENCY)),
        categorical=np.column_stack([categorical[:, : len(others)], paid_in]),
    )
    return replace(batch, features=features)


@cache
def _exponents() -> dict[str, int]:
    return {currency.code: currency.exponent or 0 for currency in Currency}
