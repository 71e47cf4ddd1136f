"""Reading a file of chargebacks or other labels as `Label` messages."""

from itertools import starmap
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd

from ... import clock
from ...errors import InputError
from ...models.data.roles import Roles
from ...stream.codecs.messages import LONGEST_ID, Label, LabelSource
from ...stream.redaction.card_numbers import mask
from ..spelling import PLAIN, Spelling
from . import naming, texts
from .files import load
from .sheet import Column, Sheet, listed
from .times import times


def read_labels(
    path: Path, roles: Roles, source: LabelSource, known_at: int | None, spelling: Spelling = PLAIN
) -> list[tuple[Label, bool]]:
    """Each label, and whether its time is only `known_at`, which serves the rows that state none.

    Likewise `source`. Without a label column, all are frauds.
    """
    sheet = load(path, naming.role_names(roles), spelling).joining(roles.label_time)
    id_column = _column(sheet, roles, "id", required=True)
    ids = texts.ids(id_column)
    id_column.refuse(
        np.array([not 0 < len(name or "") <= LONGEST_ID for name in ids]), "is no transaction id."
    )

    label_column = _column(sheet, roles, "label")
    verdicts = texts.labels(label_column) if label_column.name else np.ones(len(sheet))
    if sheet.format != "jsonl":  # there, null withdraws a label, as it does in the message
        label_column.refuse(np.isnan(verdicts), "is not a label. Fill it in, or remove the row.")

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
    return list(zip(labels, np.isnan(moments).tolist(), strict=True))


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
