"""`dubio sample`"""

from pathlib import Path

from .options import Count, Json
from .output import report


def sample(file: Path, /, *, cards: Count = 400, as_json: Json = False) -> None:
    """Write simulated payments as a bank would export them, to follow the tutorial with.

    Example: `dubio sample export.csv`

    Parameters
    ----------
    file
        A CSV that is not there yet.
    cards
        Each makes about 90 payments.
    """
    from ..demo.export import write_export

    rows = write_export(file, cards)
    report({"out": str(file), "rows": rows}, f"Wrote {file}: {rows:,} simulated payments.", as_json)
