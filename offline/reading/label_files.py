"""Reading a file of chargebacks or other labels as `Label` messages."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import partial
from itertools import compress, starmap
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ... import clock
from ...errors import InputError
from ...infra.field_mapping import FieldMapping
from ...models.data.normalisation import fold, truth_value
from ...models.data.roles import Roles
from ...stream.codecs.messages import LONGEST_ID, Label, LabelSource
from ...stream.redaction.card_numbers import mask
from ..spelling import PLAIN, Spelling
from . import naming, texts
from .files import load
from .joining import joined
from .json_lines import mapped_label
from .sheet import Column, Sheet, listed
from .times import times
from .verdicts import read_verdicts

log = logging.getLogger(__name__)

_MAY_SAY_NO_FRAUD = re.compile(r"reason|status|state\b|event|outcome|result|stage")


def read_labels(
    path: Path,
    roles: Roles,
    source: LabelSource,
    known_at: int | None,
    spelling: Spelling = PLAIN,
    *,
    all_fraud: bool = False,
    fields: FieldMapping | None = None,
) -> list[tuple[Label, bool]]:
    """Each label, and whether its time is only `known_at`, which serves the rows that state none.

    Likewise `source`. Without a label column, all are frauds; `all_fraud` says that this is meant.
    Rows whose label is one of --unknown-words are left out.
    """
    reshape = partial(mapped_label, fields) if fields else None
    sheet = joined(load(path, naming.role_names(roles), spelling, reshape), roles)
    id_column = _column(sheet, roles, "id", required=True)
    ids = texts.ids(id_column)
    id_column.refuse(
        np.array([not 0 < len(name or "") <= LONGEST_ID for name in ids]), "is no transaction id."
    )

    label_column = _column(sheet, roles, "label")
    if all_fraud and label_column.name:
        raise InputError(f'{path} has labels in "{label_column.name}", which --all-fraud would contradict.')
    verdicts, unknown = read_verdicts(label_column)
    if not label_column.name:
        verdicts = np.ones(len(sheet))
    if not label_column.name and not all_fraud:
        _doubt_all_fraud(sheet, {id_column.name, _column(sheet, roles, "fraud_type").name})
    if sheet.format != "jsonl":  # there, null withdraws a label, as it does in the message
        label_column.refuse(
            np.isnan(verdicts) & ~unknown,
            'is not a label. Fill it in, or say what it means with --genuine-words "" or --unknown-words "".',
        )

    # Only beside a source is `timestamp` the label's own: elsewhere it may well be the payment's.
    time_column = _column(sheet, roles, "label_time")
    if not time_column.name and "source" in sheet and "timestamp" in sheet:
        time_column = sheet["timestamp"]
    if not time_column.name and known_at is None:
        raise InputError(
            f"{path} does not say when its labels became known. Its columns are {listed(sheet.names)}. "
            "Name the one that does with --label-time, or give one time for all with --known-at."
        )
    moments = times(time_column, None, "--label-time", required=known_at is None)
    stamps = clock.rfc3339(np.nan_to_num(moments, nan=known_at or 0).astype(np.int64))

    sources = [name or source for name in texts.categories(sheet["source"], spell=str.lower)]
    known = get_args(LabelSource)
    sheet["source"].refuse(~pd.Series(sources).isin(known).to_numpy(), f"is not one of {', '.join(known)}.")
    kinds = np.where(
        verdicts == 1, texts.categories(_column(sheet, roles, "fraud_type"), spell=mask), np.array(None)
    )
    said = [None if np.isnan(verdict) else bool(verdict) for verdict in verdicts]
    labels = starmap(Label, zip(ids, said, sources, stamps, kinds, strict=True))
    found = list(compress(zip(labels, np.isnan(moments).tolist(), strict=True), ~unknown))
    _require_an_order(path, [label for label, _ in found])
    if unknown.any():
        log.info("%s: %d rows have one of --unknown-words, and are left out.", path, unknown.sum())
    return found


def _doubt_all_fraud(sheet: Sheet, used: Collection[str]) -> None:
    """Refuse a column that says no, and warn of one that may tell frauds from other disputes."""
    for column in (sheet[name] for name in sheet.names if name not in used):
        if pa.types.is_nested(kind := column.cells.type) or "binary" in str(kind):
            continue
        values = pc.unique(column.text()).drop_null().to_pylist()
        truths = {truth_value(value) for value in values[:100]}
        if False in truths and None not in truths:
            raise InputError(
                f'{sheet.source}, column "{column.name}" holds yes and no, and no column is known as the '
                "label. Name the label with --label, or say with --all-fraud that every row is a fraud."
            )
        if len(values) > 1 and _MAY_SAY_NO_FRAUD.search(fold(column.name)):
            log.warning(
                'Every row counts as a fraud, whether "%s" is %s. If some are none, name that column with '
                "--label, and say which are with --fraud-words.",
                column.name,
                listed(values, 3),
            )


def _require_an_order(path: Path, labels: Iterable[Label]) -> None:
    """Refuse labels that contradict each other at one time, where the order of the rows would decide."""
    said = defaultdict(set)
    for label in labels:
        said[label.transaction_id, label.source, label.timestamp].add(label.is_fraud)
    if tied := dict.fromkeys(str(name) for (name, *_), verdicts in said.items() if len(verdicts) > 1):
        raise InputError(
            f"{path}: {listed(tied, 10)} have labels that contradict each other at the same time, so none is "
            "the latest. Give --label-time a column with the time of day, or keep only the last of each."
        )


def _column(sheet: Sheet, roles: Roles, role: str, *, required: bool = False) -> Column:
    """The column of a role; one without a name or values where the file has none."""
    given = getattr(roles, role)
    name = given or naming.recognise(role, sheet.names)
    if (given or required) and not (name and name in sheet):
        problem = f'no column "{given}"' if given else f"no column known as the {role}"
        raise InputError(
            f"{sheet.source} has {problem}. Its columns are {listed(sheet.names)}. "
            f"Name the right one with --{role.replace('_', '-')}."
        )
    return sheet[name]
