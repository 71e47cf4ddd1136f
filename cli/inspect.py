"""`dubio inspect`"""

import json
from dataclasses import asdict

from ..offline.options import RECOGNISED, Reading
from .history import AsModel, Files, contract_in, read
from .options import Json


def inspect(
    history: Files, /, *, model: AsModel = None, reading: Reading = RECOGNISED, as_json: Json = False
) -> None:
    """Show what Dubio understands of a history: its span, its frauds, and what each column is taken for.

    Example: `dubio inspect export.csv --time "Booked at" --label Chargeback`
    """
    from rich.console import Console

    from ..offline.inspection import Inspection, warn_of_leaks
    from ..offline.report.inspection import inspection_tables

    found = Inspection.of(read(history, reading, contract_in(model)).rows)
    if as_json:
        print(json.dumps(asdict(found), allow_nan=False))
    else:
        Console().print(*inspection_tables(found))
    warn_of_leaks(found.leaks, found.frauds)
