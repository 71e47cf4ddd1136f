"""Reading files and DataFrames into a `History`."""

import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ... import clock
from ...arrays import Floats, Ints, Texts
from ...errors import InputError
from ...infra.field_mapping import FieldMapping
from ...models.data.features import Features, Schema
from ...models.data.normalisation import fold
from ...models.data.roles import Roles
from ...models.progress import Progress, silently, tracked
from ...stream.batches import Transactions
from ...stream.codecs.kept import Keeper
from ...stream.redaction.tokens import Tokens
from ..history import History
from ..spelling import PLAIN, Spelling
from . import naming, texts, verdicts
from .ages import feature_dates
from .files import load
from .joining import joined
from .json_lines import mapped_transaction
from .kinds import infer_schema
from .money import NEGATED, AmountFormat, read_money, warn_of_unnamed_currencies
from .numbers import numbers
from .sheet import Column, Sheet, listed, quoted
from .times import require_zone, times
from .typed import read_frame

log = logging.getLogger(__name__)

_T = TypeVar("_T", bound=np.generic)


def read_history(
    sources: Sequence[Path | pd.DataFrame],
    roles: Roles = Roles(),  # noqa: B008
    schema: Schema | None = None,
    spelling: Spelling = PLAIN,
    progress: Progress = silently,
    tokens: Tokens | None = None,
    include: Sequence[str] = (),
    *,
    amount_format: AmountFormat = AmountFormat(),  # noqa: B008
    fields: FieldMapping | None = None,
    others: bool = False,
    kept: Collection[str] = (),
) -> History:
    """The transactions of CSV, Parquet or JSON Lines files, or of DataFrames, in time order.

    Roles that `roles` leaves open are recognised from the columns' names. With a trained bundle's
    `schema`, the features are exactly those; without one, every column that has no role is a feature,
    but a personal one only if it is in `include`. Card numbers become `tokens`. Amounts are not converted.
    `others` adds to a `schema` the further columns that could be features, and `kept` names some that
    go into `Transactions.kept`, as a scorer would have them.
    Whatever cannot be read beyond doubt raises an `InputError`.
    """
    if not sources:
        raise InputError("No history was given. Name one or more CSV, Parquet or JSON Lines files.")
    tokens, asked, is_known = tokens or Tokens(), [*include, *roles.categorical], schema is not None
    roles = replace(roles, time_zone=spelling.time_zone or roles.time_zone)
    spelling = replace(spelling, time_zone=roles.time_zone)
    negated = roles.amount if is_known and roles.amount and roles.amount.startswith(NEGATED) else None
    roles = replace(roles, amount=negated.removeprefix(NEGATED)) if negated else roles
    sheets = [
        joined(_sheet(source, roles, spelling, fields), roles)
        for source in tracked(sources, "Reading files", progress)
    ]
    # Like a time's unit, a model's sign belongs to its column.
    if negated and not amount_format.spending and negated.removeprefix(NEGATED) in sheets[0]:
        amount_format = replace(amount_format, spending="negative")
    roles, features, left_out = naming.resolve(sheets, roles, schema, others=others)
    unread = [name for name in left_out if fold(name) in kept]
    _require_in_each(sheets, [roles.time, roles.amount, roles.card, roles.merchant])
    if schema is None:
        _require_in_each(sheets, [roles.id, roles.currency, roles.billing_amount, roles.label, *features])
        if absent := [name for name in include if name not in sheets[0]]:
            raise InputError(f"{sheets[0].source} has no column {listed(absent)}, which --include names.")
        for sheet in () if roles.time_zone else sheets:
            require_zone(sheet, roles, features)

    moments = _read(sheets, roles.time, partial(times, unit=roles.time_unit, flag="--time", required=True))
    if schema is None:
        schema, dates, unfit = infer_schema(sheets, features, roles.categorical, asked, moments)
        left_out |= unfit
        roles = replace(roles, ignore=tuple(left_out), dates=dates)
        way_out = "name the column in --categorical or --ignore"
    else:
        _warn_of_absent(sheets, features, schema)
        way_out = "empty it: the model takes this column as numbers"
        if further := [name for name in features if fold(name) not in map(fold, schema.names)]:
            more, dates, unfit = infer_schema(sheets, further, roles.categorical, asked, moments)
            # A stray cell in a column that the model does not read stops nothing: the column is kept as text.
            sound = tuple(name for name in more.numeric if _is_readable(sheets, name, is_date=name in dates))
            as_text = tuple(name for name in more.names if name not in sound)
            schema = Schema(schema.numeric + sound, schema.categorical + as_text)
            left_out |= unfit
            roles = replace(
                roles, ignore=tuple(left_out), dates=(*roles.dates, *filter(sound.__contains__, dates))
            )
    order = np.argsort(moments, kind="stable")
    event_times = moments[order].astype(np.int64)

    def read(name: str | None, convert: Callable[[Column], NDArray[_T]]) -> NDArray[_T]:
        return _read(sheets, name, convert)[order]

    def number_or_age(name: str, column: str | None) -> Floats:
        if name in roles.dates:
            return clock.ages(event_times, read(column, feature_dates))
        return read(column, partial(numbers, way_out=way_out, truths=True))

    def matrix(
        what: str, names: Sequence[str], values_of: Callable[[str, str | None], NDArray[_T]], dtype: type
    ) -> NDArray[_T]:
        usable = set(map(fold, features))
        values: NDArray[_T] = np.empty((len(order), len(names)), dtype)
        for at, name in enumerate(tracked(names, f"Reading {what}", progress)):
            values[:, at] = values_of(name, name if fold(name) in usable else None)
        return values

    money = read_money(sheets, roles, amount_format, is_known=is_known)
    transactions = Transactions(
        ids=_fill_ids(_stated_ids(sheets, roles.id)[order], event_times),
        times=event_times,
        amounts=money.amounts[order],
        currencies=money.currencies[order],
        billing_amounts=money.billing_amounts[order] if roles.billing_amount else None,
        billing_currencies=money.billing_currencies[order] if roles.billing_currency else None,
        cards=read(roles.card, texts.ids),
        merchants=read(roles.merchant, texts.ids),
        features=Features(
            schema,
            matrix("numbers", schema.numeric, number_or_age, np.float32),
            matrix("categories", schema.categorical, lambda _, name: read(name, texts.categories), object),
        ),
    )
    keeper = Keeper(tokens, Roles())
    if columns := {name: read(name, texts.categories).tolist() for name in unread if keeper.wants(name)}:
        transactions = replace(transactions, kept=np.array(keeper.of_columns(columns), object))
    if not is_known and not roles.currency:
        warn_of_unnamed_currencies(transactions.features)
    labels = read(roles.label, verdicts.labels)
    verdicts.warn_of_only_frauds(labels, sheets[0][roles.label])
    if amount_format.spending == "negative":
        roles = replace(roles, amount=f"{NEGATED}{roles.amount}")
    fraud_types = read(roles.fraud_type, texts.categories)
    fraud_types[labels == 0] = None  # files write 0 or "none" there, which is no type of fraud
    history = History(
        transactions=transactions,
        labels=labels,
        label_times=read(roles.label_time, partial(times, unit=roles.time_unit, flag="--label-time")),
        fraud_types=fraud_types,
        places=order,
        roles=roles,
        left_out=left_out,
    )
    return _tokenised(history, tokens)


def _tokenised(history: History, tokens: Tokens) -> History:
    rows = history.transactions
    numbers = texts.replace_card_numbers(rows.cards, tokens.card)
    for column in (rows.merchants, rows.currencies, rows.billing_currencies, history.fraud_types):
        if column is not None:
            texts.replace_card_numbers(column, tokens.name)
    in_categories = [texts.replace_card_numbers(one, tokens.name) for one in rows.features.categorical.T]
    return replace(history, card_numbers=numbers, tokens=tokens if any(in_categories) else None)


def _sheet(
    source: Path | pd.DataFrame, roles: Roles, spelling: Spelling, fields: FieldMapping | None
) -> Sheet:
    if isinstance(source, pd.DataFrame):
        return read_frame(source, spelling)
    is_label = cache(naming.role_names(roles, ("label", "label_time", "fraud_type")))
    reshape = partial(mapped_transaction, fields, is_label) if fields else None
    return load(Path(source), naming.role_names(roles), spelling, reshape)


def _read(sheets: Sequence[Sheet], name: str | None, convert: Callable[[Column], NDArray[_T]]) -> NDArray[_T]:
    """One column of all the files, in their order."""
    return np.concatenate([convert(sheet[name]) for sheet in sheets])


def _is_readable(sheets: Sequence[Sheet], name: str, *, is_date: bool) -> bool:
    try:
        _read(sheets, name, feature_dates if is_date else partial(numbers, way_out="", truths=True))
    except InputError:
        return False
    return True


def _require_in_each(sheets: Sequence[Sheet], names: Sequence[str | None]) -> None:
    # A message leaves out what it has no value for, so JSON Lines may lack any column.
    for sheet in sheets:
        if sheet.format != "jsonl" and (absent := [name for name in names if name and name not in sheet]):
            other = next(other for other in sheets if absent[0] in other)
            raise InputError(
                f"{sheet.source} lacks {listed(absent)}, unlike {other.source}. "
                "Give files with the same columns, or leave those out with --ignore."
            )


def _warn_of_absent(sheets: Sequence[Sheet], features: Sequence[str], schema: Schema) -> None:
    everywhere = {fold(name) for name in features if all(name in sheet for sheet in sheets)}
    absent = [name for name in schema.names if fold(name) not in everywhere]
    if absent and not features:
        log.warning(
            "%s has none of the model's features, such as %s. Is it the right file for this model?",
            sheets[0].source,
            listed(absent[:3]),
        )
    elif absent:
        log.warning("The model's features %s are absent, and count as missing.", listed(absent))


def _stated_ids(sheets: Sequence[Sheet], name: str | None) -> Texts:
    """The files' own ids; None throughout a file that has no such column."""

    def complete(column: Column) -> Texts:
        ids = texts.ids(column)
        if name and name in column.sheet:
            column.refuse(pd.isna(ids), "is no id. Fill it in, or name another column with --id.")
        return ids

    ids = _read(sheets, name, complete)
    repeated = pd.Index(ids, dtype=object).duplicated() & pd.notna(ids)
    if repeated.any():
        value = ids[repeated.argmax()]
        first, second = (_place(sheets, name, int(row)) for row in np.flatnonzero(ids == value)[:2])
        raise InputError(
            f"{second}: {quoted(value, longest=None)} is already the id at {first}. "
            "Remove the repeated rows, or name another column with --id."
        )
    return ids


def _place(sheets: Sequence[Sheet], name: str | None, row: int) -> str:
    first, *rest = sheets
    return first[name].place(row) if row < len(first) else _place(rest, name, row - len(first))


def _fill_ids(ids: Texts, sorted_times: Ints) -> Texts:
    """Name each row that has no id by its time and its rank within that time."""
    rows = np.flatnonzero(pd.isna(ids))
    moments = sorted_times[rows]
    ranks = np.arange(len(rows)) - np.searchsorted(moments, moments)
    ids[rows] = [f"{moment}-{rank}" for moment, rank in zip(moments.tolist(), ranks.tolist(), strict=True)]
    return ids
