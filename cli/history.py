"""What the commands that take a history share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..offline.options import Reading
from .output import progress_bars

if TYPE_CHECKING:
    from ..models.bundle import Contract
    from ..offline.period import Period

Files = Annotated[list[Path], Parameter(help="One or more CSV, Parquet or JSON Lines files.")]
AsModel = Annotated[Path | None, Parameter(help="Read the columns as this model was trained to.")]
AsModelDelay = Annotated[
    str | None, Parameter(help="How long after a payment its label is known: that of --model, or else 7d.")
]


def read(files: list[Path], reading: Reading, contract: "Contract | None" = None) -> "Period":
    from ..offline.period import Period

    with progress_bars(transient=True) as progress:
        return Period.read(files, reading, contract, progress)


def delay_of(given: str | None, contract: "Contract | None") -> int:
    from ..offline.reading import parse_duration

    return contract.label_delay if contract and not given else parse_duration(given or "7d")


def contract_in(model: Path | None) -> "Contract | None":
    if model is None:
        return None
    from ..models.storage import load_bundle

    return load_bundle(model).contract
