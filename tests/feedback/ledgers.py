"""Ledgers written by hand, with times in days."""

import numpy as np
import pyarrow as pa

from dubio.feedback.labels import LABELS
from dubio.stream.clock import DAY
from dubio.stream.decisions import TIME


def milliseconds(days):
    return (np.asarray(days) * DAY).astype(np.int64)


def scored_rows(ids, days, *, declined=False, reviewed=False, chance=0.0, **more):
    declined, reviewed, chance, days = np.broadcast_arrays(declined, reviewed, chance, days, ids)[:4]
    return pa.table(
        {
            "transaction_id": pa.array(map(str, ids), pa.string()),
            "timestamp": pa.array(milliseconds(days), TIME),
            "amount": np.full(len(ids), 10.0),
            "backfill": np.zeros(len(ids), dtype=bool),
            "action": np.where(declined, "decline", "approve"),
            "route": np.select([reviewed, declined], ["review", "declined"], "approved"),
            "reason": np.select([reviewed & (chance < 1), reviewed], ["audit", "uncertain"], "certain"),
            "review_chance": chance.astype(np.float32),
        }
        | more
    )


def label_rows(ids, days, is_fraud=True, source="chargeback", assumed=False, presumed=False):
    ids, days, is_fraud = np.broadcast_arrays(np.atleast_1d(ids).astype(str), days, is_fraud)
    times, rows = milliseconds(days), len(ids)
    return pa.table(
        [
            ids,
            is_fraud.tolist(),
            [source] * rows,
            times,
            [None] * rows,
            times,
            [assumed] * rows,
            [presumed] * rows,
        ],
        schema=LABELS,
    )
