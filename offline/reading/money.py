"""Reading amounts with their currencies: billing amounts, minor units and the sign of spending."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from iso4217 import Currency

from ...arrays import Floats, Texts
from ...errors import InputError
from ...models.data.features import Features
from ...models.data.normalisation import currency_code
from ...models.data.roles import Roles
from ...stream.currencies import from_minor_units
from ...stream.redaction.card_numbers import is_card_number
from . import texts
from .numbers import amounts
from .sheet import Column, Sheet, listed

log = logging.getLogger(__name__)

NEGATED = "-"
"""Stands before the amount's column in `Roles` if its spending is negative."""
_FEWEST_TO_REFUSE = 20
"""Rows. Fewer may well be refunds."""


@dataclass(frozen=True, kw_only=True)
class AmountFormat:
    """What the user has said of the amounts."""

    spending: Literal["positive", "negative"] | None = None
    minor_units: bool = False
    currency: str | None = None
    """Of the rows that state none."""


class Money(NamedTuple):
    """The columns of `Transactions` that hold amounts, in major units and with spending positive."""

    amounts: Floats
    currencies: Texts
    billing_amounts: Floats
    billing_currencies: Texts


def read_money(sheets: Sequence[Sheet], roles: Roles, stated: AmountFormat, *, is_known: bool) -> Money:
    """Of all the files, in their order. `is_known` says that a model has been trained on such files."""
    parts = (_of_sheet(sheet, roles, stated, is_known) for sheet in sheets)
    return Money(*map(np.concatenate, zip(*parts, strict=True)))


def warn_of_unnamed_currencies(features: Features) -> None:
    """For a history without a currency column: a feature that holds several currencies may be it."""
    known = {currency.code for currency in Currency}
    for name, values in zip(features.schema.categorical, features.categorical.T, strict=True):
        if all(value.upper() in known for value in values[:100] if value):
            codes = {value.upper() for value in set(values.tolist()) if value}
            if len(codes) > 1 and codes <= known:
                log.warning(
                    "%s holds the currencies %s, and all amounts are taken as one currency. "
                    "If it says what they are in, name it with --currency-column.",
                    listed([name]),
                    ", ".join(sorted(codes)[:5]),
                )


def _of_sheet(sheet: Sheet, roles: Roles, stated: AmountFormat, is_known: bool) -> Money:
    column, billing_column = sheet[roles.amount], sheet[roles.billing_amount]
    sign = -1.0 if stated.spending == "negative" else 1.0
    paid = sign * _amounts(column, "--amount", required=True) + 0.0  # adding turns -0 into 0
    billed = sign * _amounts(billing_column, "--billing-amount", required=False)
    if is_known or not stated.spending:
        _doubt_sign(column, paid, sign, may_refuse=not is_known)
    paid_in, billed_in = (
        texts.categories(sheet[name], spell=currency_code)
        for name in (roles.currency, roles.billing_currency)
    )
    if stated.minor_units and ((paid % 1 > 0) | (billed % 1 > 0)).any():
        log.info("%s has amounts with fractions, so --minor-units does not apply to it.", sheet.source)
    elif stated.minor_units:
        paid = _in_major_units(column, paid, paid_in, stated.currency)
        billed = _in_major_units(billing_column, billed, billed_in, stated.currency)
    return Money(paid, paid_in, billed, billed_in)


def _amounts(column: Column, flag: str, *, required: bool) -> Floats:
    if column.name not in column.sheet and not required:
        return np.full(len(column.cells), np.nan)
    values = amounts(column, flag, required=required)
    suspect = np.abs(values) > 1e10
    suspect[suspect] = [is_card_number(f"{abs(value):.0f}") for value in values[suspect]]
    column.refuse(suspect, f"is no amount. Fix the cell, or name another column with {flag}.")
    return values


def _in_major_units(column: Column, minor: Floats, currencies: Texts, default: str | None) -> Floats:
    major = from_minor_units(minor, currencies, default)
    column.refuse(
        pd.isna(major) & pd.notna(minor),
        "is in minor units by --minor-units, and its currency is not known. Name its column with "
        "--currency-column or --billing-currency, or give the model's with --currency or --model.",
    )
    return major


def _doubt_sign(column: Column, paid: Floats, sign: float, *, may_refuse: bool) -> None:
    if (refunds := int((paid < 0).sum())) <= max(len(paid) / 2, 1):
        return
    way = "negative" if sign > 0 else "positive"
    problem = (
        f'{column.sheet.source}, column "{column.name}": {refunds:,} of {len(paid):,} amounts are {way}, '
        f"and so count as refunds. If they are payments, say --spending {way}."
    )
    if may_refuse and len(paid) >= _FEWEST_TO_REFUSE:
        raise InputError(f"{problem} If they are refunds, say --spending positive.")
    log.warning("%s", problem)
