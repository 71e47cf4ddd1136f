"""Resolving column roles (time, amount, card and so on): as the user says, or else by well-known names."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from ...errors import InputError
from ...models.data.features import Schema
from ...models.data.normalisation import fold
from ...models.data.roles import Roles
from ..history import IGNORED
from .sheet import Sheet, date_and_clock, listed

# For each role the message's own name, then those of IEEE-CIS, the Handbook, Sparkov, PaySim and ULB.
# The first that a file has wins. Case and punctuation do not count.
_NAMES = {
    "id": ("transaction_id", "trans_num", "EVENT_ID"),
    "time": ("timestamp", "TransactionDT", "TX_DATETIME", "trans_date_trans_time", "step", "Time"),
    "amount": ("amount", "TransactionAmt", "TX_AMOUNT", "amt"),
    "currency": ("currency",),
    "card": ("card_id", "CUSTOMER_ID", "cc_num", "nameOrig"),
    "merchant": ("merchant_id", "TERMINAL_ID", "merchant", "nameDest"),
    "label": ("is_fraud", "TX_FRAUD", "Class"),
    "label_time": ("label_time",),
    "fraud_type": ("fraud_type", "TX_FRAUD_SCENARIO"),
}
_SECONDS_PER_UNIT = {"step": 3600.0}
_CODES = re.compile(r"card[1-6]|addr[12]|id(1[2-9]|2\d|3[0-8])|zip")
_NEVER_FEATURES = {
    r"(unnamed|indexlevel)\d+": "a column without a name is taken for row numbers",
    r"txtime(seconds|days)|unixtime": "dates and times are never features",
    r"isflaggedfraud": "another system's verdict is not there at the time of payment",
}
# A second column of one of these roles is an id, an absolute time, or the answer.
_NO_SECOND = ("id", "time", "card", "label", "label_time", "fraud_type")


def role_names(roles: Roles) -> Callable[[str], bool]:
    """A test of whether a column of some name could have a role."""
    given = [name for role in _NAMES if (name := getattr(roles, role))]
    given += date_and_clock(roles.time) + date_and_clock(roles.label_time)
    known = set(map(_bare, chain(given, *_NAMES.values()))) - {""}
    return lambda name: _bare(name) in known


def recognise(role: str, columns: Sequence[str]) -> str | None:
    """The column whose name is best known for a role."""
    return next(
        (name for usual in map(_bare, _NAMES[role]) for name in columns if _bare(name) == usual), None
    )


def resolve(
    sheets: Sequence[Sheet], roles: Roles, schema: Schema | None
) -> tuple[Roles, list[str], dict[str, str]]:
    """The roles as these files have them, the columns that remain to be features, and why others do not."""
    columns: dict[str, str] = {}
    for sheet in sheets:
        columns |= {fold(name): name for name in sheet.names if fold(name) not in columns}

    def present(names: Sequence[str]) -> list[str]:
        return [columns[name] for name in dict.fromkeys(map(fold, names)) if name in columns]

    def absent(problem: str, flag: str) -> InputError:
        way_out = "" if flag == "currency" else f" Name the right one with --{flag.replace('_', '-')}."
        return InputError(
            f"{sheets[0].source} has {problem}. Its columns are {listed(columns.values())}.{way_out}"
        )

    given: dict[str, str] = {role: name for role in _NAMES if (name := getattr(roles, role))}
    if schema is None:
        lists = [(flag, name) for flag in ("categorical", "ignore") for name in getattr(roles, flag)]
        for flag, name in [*given.items(), *lists]:
            if not present([name]):
                raise absent(f'no column "{name}"', flag)

    found: dict[str, Any] = {role: columns[fold(name)] for role, name in given.items() if present([name])}
    features = present([*roles.categorical, *(schema.names if schema else ())])
    features += present([name for sheet in sheets for name in sheet.declared])
    ignored = dict.fromkeys(present(roles.ignore), IGNORED)
    spoken_for = {*found.values(), *features, *ignored}
    free = {name: _bare(name) for name in columns.values() if name not in spoken_for}

    for role, known in _NAMES.items():
        named = [name for usual in map(_bare, known) for name, bare in free.items() if bare == usual]
        if role not in found and named:
            found[role] = named.pop(0)
        if role not in found and (
            role in ("time", "amount") or (role in ("card", "merchant") and role in given)
        ):
            raise absent(
                f'no column "{given[role]}"' if role in given else f"no column known as the {role}", role
            )
        if named and role in _NO_SECOND:
            ignored |= dict.fromkeys(named, f"{listed([found[role]])} is the {role.replace('_', ' ')}")
    for pattern, reason in _NEVER_FEATURES.items():
        ignored |= {name: reason for name, bare in free.items() if re.fullmatch(pattern, bare)}

    rest = [name for name in columns.values() if name not in found.values()]
    wanted = set(present(schema.names)) if schema else set(rest)
    remaining = [name for name in rest if name in wanted and name not in ignored]
    codes = present(roles.categorical)
    resolved = Roles(
        **found,
        categorical=tuple(name for name in remaining if name in codes or _CODES.fullmatch(_bare(name))),
        ignore=tuple(name for name in rest if name not in remaining),
    )
    # A unit belongs to its column: a bundle's says nothing of a time found under another name.
    unit = roles.time_unit if roles.time is None or present([roles.time]) else None
    left_out = {
        name: "the model has no such feature" if schema else ignored[name] for name in resolved.ignore
    }
    return (
        replace(resolved, time_unit=unit or _SECONDS_PER_UNIT.get(_bare(found["time"]))),
        remaining,
        left_out,
    )


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
