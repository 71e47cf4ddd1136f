"""What the commands that take a history share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..infra.settings import Settings
from ..offline.options import Selection
from .output import progress_bars

if TYPE_CHECKING:
    from ..models.bundle import Contract
    from ..offline.period import Period
    from ..stream.redaction.tokens import Tokens

Files = Annotated[list[Path], Parameter(help="One or more CSV, Parquet or JSON Lines files.")]
AsModel = Annotated[Path | None, Parameter(help="Read the columns as this model was trained to.")]
AsModelDelay = Annotated[
    str | None, Parameter(help="How long after a payment its label is known: that of --model, or else 7d.")
]


def read(
    files: list[Path],
    reading: Selection,
    contract: "Contract | None" = None,
    tokens: "Tokens | None" = None,
    *,
    currency: str | None = None,
    others: bool = False,
) -> "Period":
    from ..offline.period import Period

    with progress_bars(transient=True) as progress:
        return Period.read(files, reading, contract, progress, tokens, currency=currency, others=others)


def read_to_send(
    files: list[Path],
    reading: Selection,
    model: Path | None,
    label_delay: str | None,
    servers: Settings,
    *,
    others: bool = False,
) -> tuple["Period", int]:
    """The rows and their labels' delay, both as `model` has them unless they are given."""
    from ..offline.inspection import warn_of_left_out
    from ..offline.reading import parse_duration
    from ..stream.redaction.tokens import Tokens

    contract = contract_in(model)
    delay = contract.label_delay if contract and not label_delay else parse_duration(label_delay or "7d")
    period = read(files, reading, contract, Tokens(servers), others=others)
    if not contract:
        warn_of_left_out(period.rows)
    return period, delay


def contract_in(model: Path | None) -> "Contract | None":
    if model is None:
        return None
    from ..models.storage import load_bundle

    return load_bundle(model).contract
