"""The options of every command that takes a history. They are also `dubio.Reading`."""

from dataclasses import dataclass, fields, replace
from typing import Annotated

from cyclopts import Parameter

from ..infra.settings import InputSettings
from ..models.data.roles import Roles
from .spelling import Names, Spelling, names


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
        The column of transaction times, or two that hold the date and the time, as in Date+Time.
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
    include
        Columns about the cardholder, such as gender, that are to be features all the same.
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
    categorical: Names = ()
    ignore: Names = ()
    include: Names = ()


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
    if reading.time not in (None, known.time):
        given["time_unit"] = None
    return replace(known, **given)
