"""Reading the file of exchange rates that `--rates` names."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from ...models.data.normalisation import currency_code, fold
from ...stream.currencies import Rates
from ..spelling import PLAIN
from . import texts
from .dates import dates
from .files import load
from .numbers import numbers
from .sheet import listed, matches

_COLUMNS = ("date", "currency", "rate")
_ADVICE_OF_AN_OPTION = r"[A-Z][^.]* with --(date-order|decimal) .*"


def read_rates(path: Path) -> Rates:
    """From each date on, one unit of a currency is worth its rate in the model's currency.

    A history's format options do not apply, since the scorer has none and must read the same rates.
    """
    sheet = load(path, lambda name: fold(name) in _COLUMNS, PLAIN)
    if absent := [name for name in _COLUMNS if name not in sheet]:
        raise InputError(
            f"{path} lacks {listed(absent)}. Its columns are {listed(sheet.names)}. "
            "--rates takes a file with the columns date, currency and rate."
        )
    try:
        starts, rates = dates(sheet["date"]), numbers(sheet["rate"], "remove the row", required=True)
    except InputError as error:
        message = re.sub(_ADVICE_OF_AN_OPTION, "Write a row as in 2026-03-01,USD,0.9215.", str(error))
        raise InputError(message) from None
    sheet["date"].refuse(np.isnan(starts), "is not a date. Write it as in 2026-03-01.")
    sheet["rate"].refuse(rates <= 0, "is not above zero. Fix the cell, or remove the row.")
    codes = texts.categories(sheet["currency"], spell=currency_code)
    is_code = matches(pa.array(codes, pa.string()), "[A-Z0-9]{3,16}")
    sheet["currency"].refuse(~is_code, "is no currency. Write its code, such as USD.")

    rows = pd.DataFrame({"date": starts.astype(np.int64), "currency": codes, "rate": rates})
    conflicts = rows.duplicated(["date", "currency"]) & ~rows.duplicated()
    sheet["rate"].refuse(
        conflicts.to_numpy(), "differs from an earlier rate of this currency and date. Keep one of the two."
    )
    return Rates.of(rows.itertuples(index=False, name=None))
