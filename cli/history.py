"""The options that say how to read history files, and which of their rows to take."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..models.roles import Roles

if TYPE_CHECKING:
    from ..models.bundle import Contract
    from ..offline.period import Period

Files = Annotated[list[Path], Parameter(help="One or more CSV, Parquet or JSON Lines files.")]
Columns = Annotated[tuple[str, ...], Parameter(consume_multiple=True)]
AsModel = Annotated[Path | None, Parameter(help="Read the columns as this model was trained to.")]
AsModelDelay = Annotated[
    str | None, Parameter(help="How long after a payment its label is known: that of --model, or else 7d.")
]


@Parameter(name="*", group="History")
@dataclass(frozen=True, kw_only=True)
class HistoryOptions:
    """
    Parameters
    ----------
    since
        The first time to take: a date, or a number in the time column's units. Earlier rows only warm
        the features.
    until
        The first time to leave out.
    id
        The column of transaction ids. Like the following, it is recognised if it has a well-known name.
    time
        The column of transaction times.
    amount
        The column of amounts.
    card
        The column of card tokens.
    merchant
        The column of merchant ids.
    label
        The column that says whether a transaction was fraud.
    label_time
        The column that says when the label became known.
    fraud_type
        The column that names the kind of fraud.
    categorical
        Columns whose numbers are codes, separated by commas or spaces.
    ignore
        Columns that are not features, separated by commas or spaces.
    """

    since: Annotated[str | None, Parameter(name="--from")] = None
    until: str | None = None
    id: str | None = None
    time: str | None = None
    amount: str | None = None
    card: str | None = None
    merchant: str | None = None
    label: str | None = None
    label_time: str | None = None
    fraud_type: str | None = None
    categorical: Columns = ()
    ignore: Columns = ()

    def read(self, files: list[Path], contract: "Contract | None" = None) -> "Period":
        """Read the files: as a model expects them, if its contract is given."""
        from ..offline.period import Period
        from ..offline.reading import parse_bound, read_history

        roles = self._over(contract.roles if contract else Roles())
        history = read_history(files, roles, contract.schema if contract else None)
        since, until = (
            parse_bound(text, history.roles) if text else None for text in (self.since, self.until)
        )
        return Period.of(history, since, until)

    def _over(self, roles: Roles) -> Roles:
        given = {role.name: value for role in fields(Roles) if (value := getattr(self, role.name, None))}
        for plural in given.keys() & {"categorical", "ignore"}:
            given[plural] = tuple(filter(None, ",".join(given[plural]).split(",")))
        if self.time not in (None, roles.time):
            given["time_unit"] = None
        return replace(roles, **given)


RECOGNISED = HistoryOptions()


def delay_of(given: str | None, contract: "Contract | None") -> int:
    from ..offline.reading import parse_duration

    return contract.label_delay if contract and not given else parse_duration(given or "7d")


def contract_in(model: Path | None) -> "Contract | None":
    if model is None:
        return None
    from ..models.storage import load_bundle

    return load_bundle(model).contract
