"""Resolving column roles (time, amount, card and so on): as the user says, or else by well-known names."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...models.data.features import Schema
from ...models.data.normalisation import fold
from ...models.data.roles import Roles
from ..history import IGNORED
from .joining import parts_of
from .sheet import Sheet, is_number, listed, matches

# For each role the message's own name, then those of IEEE-CIS, the Handbook, Sparkov, PaySim and ULB.
# The first that a file has wins. Case and punctuation do not count.
_NAMES = {
    "id": ("transaction_id", "trans_num", "EVENT_ID"),
    "time": ("timestamp", "TransactionDT", "TX_DATETIME", "trans_date_trans_time", "step", "Time"),
    "amount": ("amount", "TransactionAmt", "TX_AMOUNT", "amt"),
    "currency": ("currency", "currency_code", "transaction_currency", "txn_currency", "tx_currency", "ccy"),
    "billing_amount": ("billing_amount", "billed_amount", "Converted Amount"),
    "billing_currency": (
        "billing_currency",
        "billing_currency_code",
        "billed_currency",
        "Converted Currency",
    ),
    "card": ("card_id", "CUSTOMER_ID", "cc_num", "nameOrig"),
    "merchant": ("merchant_id", "TERMINAL_ID", "merchant", "nameDest"),
    "label": ("is_fraud", "TX_FRAUD", "Class"),
    "label_time": ("label_time",),
    "fraud_type": ("fraud_type", "TX_FRAUD_SCENARIO"),
}
_AMOUNT = "amount|amt"
_FLAGS = {"currency": "currency-column"}
_PAYSIM, _HOUR = {"step", "nameorig", "namedest"}, 3600.0
_CODES = re.compile(
    r"card[1-6]|addr[12]|id(1[2-9]|2\d|3[0-8])|(merchant)?(mcc|mcccode|categorycode)|(card)?bin|(pos)?entrymode"
    r"|(billing|shipping|merchant)?(zip|zipcode|postcode|postalcode)"
)
_NEVER_FEATURES = {
    r"(unnamed|indexlevel)\d+": "a column without a name is taken for row numbers",
    r"txtime(seconds|days)|unixtime": "it repeats the payment's time",
    r"isflaggedfraud": "another system's verdict is not there at the time of payment",
}
# A second column of one of these roles is an id, an absolute time, or the answer.
_NO_SECOND = ("id", "time", "card", "label", "label_time", "fraud_type")


def role_names(roles: Roles, among: Collection[str] = _NAMES) -> Callable[[str], bool]:
    """A test of whether a column of some name could have one of these roles."""
    given = [name for role in among if (name := getattr(roles, role))]
    given += [part for name in given for part in parts_of(name)]
    known = set(map(_bare, chain(given, *(_NAMES[role] for role in among)))) - {""}
    return lambda name: _bare(name) in known


def recognise(role: str, columns: Sequence[str]) -> str | None:
    """The column whose name is best known for a role."""
    return next(
        (name for usual in map(_bare, _NAMES[role]) for name in columns if _bare(name) == usual), None
    )


def is_known_code(name: str) -> bool:
    """Whether the numbers in a column of this name are categories."""
    return _CODES.fullmatch(_bare(name)) is not None


def resolve(
    sheets: Sequence[Sheet], roles: Roles, schema: Schema | None, *, others: bool = False
) -> tuple[Roles, list[str], dict[str, str]]:
    """The roles as these files have them, the columns that remain to be features, and why others do not.

    With `others`, the columns that `schema` lacks remain too.
    """
    columns: dict[str, str] = {}
    for sheet in sheets:
        columns |= {fold(name): name for name in sheet.names if fold(name) not in columns}

    def present(names: Sequence[str]) -> list[str]:
        return [columns[name] for name in dict.fromkeys(map(fold, names)) if name in columns]

    def absent(problem: str, flag: str) -> InputError:
        return InputError(
            f"{sheets[0].source} has {problem}. Its columns are {listed(columns.values())}. "
            f"Name the right one with --{_FLAGS.get(flag, flag).replace('_', '-')}."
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
        if schema is None and role in ("currency", "billing_currency"):
            known = (*_currency_names(found.get(role.replace("currency", "amount"))), *known)
        if schema is None and role == "id":
            known = (*known, *(name for name in present(["id"]) if _is_unique(sheets, name)))
        usual = dict.fromkeys(map(_bare, known))
        named = [
            name for one in usual for name, bare in free.items() if bare == one and name not in found.values()
        ]
        if role == "billing_currency" and "billing_amount" not in found:
            continue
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
    if schema is None and "currency" in found and "currency" not in given:
        _require_own_currency(sheets, found, list(free))
    for pattern, reason in _NEVER_FEATURES.items():
        ignored |= {name: reason for name, bare in free.items() if re.fullmatch(pattern, bare)}

    rest = [name for name in columns.values() if name not in found.values()]
    wanted = set(present(schema.names)) if schema and not others else set(rest)
    remaining = [name for name in rest if name in wanted and name not in ignored]
    codes = present(roles.categorical)
    resolved = Roles(
        **found,
        categorical=tuple(name for name in remaining if name in codes or is_known_code(name)),
        ignore=tuple(name for name in rest if name not in remaining),
        time_zone=roles.time_zone,
        dates=roles.dates,
    )
    # A unit belongs to its column: a bundle's says nothing of a time found under another name.
    unit = roles.time_unit if roles.time is None or present([roles.time]) else None
    left_out = {
        name: "the model has no such feature" if schema else ignored[name] for name in resolved.ignore
    }
    return replace(resolved, time_unit=unit or _step(sheets[0], found["time"])), remaining, left_out


def _step(sheet: Sheet, time: str) -> float | None:
    """The seconds in a step, if the times count steps. Only PaySim's are known."""
    column = sheet[time]
    if _bare(time) != "step" or not (is_number(column.cells) or matches(column.text(), r"[\d.,]+").any()):
        return None
    if _PAYSIM.issubset(map(_bare, sheet.names)):
        return _HOUR
    raise InputError(
        f'{sheet.source}, column "{column.name}" counts steps, and does not say how long one is. '
        "Say it with --time-unit, as in --time-unit days or --time-unit hours."
    )


def _is_unique(sheets: Sequence[Sheet], name: str) -> bool:
    """A column that is merely called id may be the customer's."""
    if any(pa.types.is_nested(sheet[name].cells.type) for sheet in sheets):
        return False
    ids = pa.chunked_array([sheet[name].text() for sheet in sheets])
    return bool(pc.count_distinct(ids).as_py() == len(ids))


def _currency_names(amount: str | None) -> list[str]:
    """The names that an amount's own currency would have.

    >>> _currency_names("Settled Amount")
    ['settledcurrency', 'settledcurrencycode', 'settledccy', 'settledamountcurrency']
    """
    bare = _bare(amount or "")
    if not re.search(_AMOUNT, bare):
        return [f"{bare}currency"] if bare else []
    return [*(re.sub(_AMOUNT, word, bare) for word in ("currency", "currencycode", "ccy")), f"{bare}currency"]


def _require_own_currency(sheets: Sequence[Sheet], found: Mapping[str, str], free: Sequence[str]) -> None:
    """Refuse to pair an amount with currencies that may be those of another amount."""
    amount, currency = found["amount"], found["currency"]
    if _bare(currency) in _currency_names(amount) or recognise("amount", [amount]):
        return
    others = [name for name in free if name not in found.values() and re.search(f"({_AMOUNT})$", _bare(name))]
    is_converted = recognise("billing_amount", [amount])
    if (others or is_converted) and any(
        pc.count_distinct(one[currency].text()).as_py() > 1 for one in sheets
    ):
        raise InputError(
            f'{sheets[0].source}, column "{currency}" holds several currencies, which may not be those of '
            f'"{amount}". Name the column that says what "{amount}" is in with --currency-column. '
            f'If all of it is in one currency, say --ignore "{currency}".'
        )


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
