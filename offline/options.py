"""The options of every command that takes a history. They are also `dubio.Reading`."""

from dataclasses import dataclass, fields, replace
from typing import Annotated, Literal

from cyclopts import Parameter

from ..errors import one_of
from ..infra.settings import InputSettings
from ..models.data.roles import Roles
from .spelling import Names, Spelling, names

_SECONDS = {
    "milliseconds": 0.001,
    "seconds": 1.0,
    "minutes": 60.0,
    "hours": 3600.0,
    "days": 86_400.0,
    "weeks": 604_800.0,
}


@Parameter(name="*", group="History")
@dataclass(frozen=True, kw_only=True)
class Selection(Spelling):
    """How to read a history, and which of its rows to take.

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
        The column of transaction times, or several, as in Date+Time or Year+Month+Day+Time.
    time_unit
        What a time column of numbers counts, if not Unix time.
    amount
        The column of amounts.
    spending
        The sign of a payment's amount. A refund has the other. Positive unless given, or as the model has it.
    currency_column
        The column that says what currency the amount is in.
    billing_amount
        The column of amounts as converted to the model's currency.
    billing_currency
        The column that says what currency those are in.
    card
        The column of card tokens, or several that identify a card together, as in Holder+Card.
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
    include
        Columns about the cardholder, such as gender, that are to be features all the same.
    """

    since: Annotated[str | None, Parameter(name="--from")] = None
    until: str | None = None
    id: str | None = None
    time: str | None = None
    time_unit: Literal["milliseconds", "seconds", "minutes", "hours", "days", "weeks"] | None = None
    amount: str | None = None
    spending: Literal["positive", "negative"] | None = None
    currency_column: str | None = None
    billing_amount: str | None = None
    billing_currency: str | None = None
    card: str | None = None
    merchant: str | None = None
    label: str | None = None
    label_time: str | None = None
    fraud_type: str | None = None
    categorical: Names = ()
    ignore: Names = ()
    include: Names = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.time_unit is not None:
            one_of(_SECONDS, self.time_unit, "--time-unit")
        if self.spending is not None:
            one_of(("positive", "negative"), self.spending, "--spending")


@Parameter(name="*", group="History")
@dataclass(frozen=True, kw_only=True)
class Reading(Selection, InputSettings):
    """How to read a history apart from a deployment, whose settings would say how cards become tokens."""


RECOGNISED = Reading()
EVERYTHING = Selection()


def roles_of(reading: Selection, known: Roles) -> Roles:
    """Those that are given, over those that a model knows."""
    given = {role.name: value for role in fields(Roles) if (value := getattr(reading, role.name, None))}
    for plural in given.keys() & {"categorical", "ignore"}:
        given[plural] = names(given[plural])
    if reading.currency_column:
        given["currency"] = reading.currency_column
    if reading.time_unit:
        given["time_unit"] = _SECONDS[reading.time_unit]
    elif reading.time not in (None, known.time):
        given["time_unit"] = None
    if reading.amount and f"-{reading.amount}" == known.amount:  # naming the column again keeps its sign
        del given["amount"]
    return replace(known, **given)
