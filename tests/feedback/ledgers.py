"""Ledgers written by hand, with times in days."""

import numpy as np
import pyarrow as pa

from dubio.clock import DAY
from dubio.feedback.labels.decoding import LABELS
from dubio.models.policy.policy import Policy
from dubio.offline.period import Period
from dubio.stream.batches import TIME
from dubio.stream.codecs.scored import scored_table
from dubio.stream.decider import REVIEW_WINDOW, Decider
from dubio.stream.rules.ruleset import NO_RULES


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


def label_rows(ids, days, is_fraud=True, source="chargeback", assumed=False, presumed=False, fraud_type=None):
    ids, days, is_fraud = np.broadcast_arrays(np.atleast_1d(ids).astype(str), days, is_fraud)
    times, rows = milliseconds(days), len(ids)
    return pa.table(
        [
            ids,
            is_fraud.tolist(),
            [source] * rows,
            times,
            [fraud_type] * rows,
            times,
            [assumed] * rows,
            [presumed] * rows,
        ],
        schema=LABELS,
    )


def as_scored(history, bundle, live_from, rules=NO_RULES, policy=None):
    """A history as a scorer writes it, with the rows before `live_from` as backfill."""
    batch, live, contract = history.transactions, np.arange(len(history)) >= live_from, bundle.contract
    state = Period(history, 0).starting_state(contract)
    scored = Decider(bundle, policy or Policy(), rules=rules).decide(batch, batch.times, live, state)
    decisions = scored.decisions.table(batch.times[live], REVIEW_WINDOW)
    return scored_table(batch, live, scored, contract.derived, decisions)


def backfill(ledger, history, bundle, labelled=True):
    """A history's rows as a scorer takes them in, each labelled on the spot."""
    batch, now = history.transactions, int(history.transactions.times[-1])
    ledger.scored.append(as_scored(history, bundle, live_from=len(history)), {}, now)
    if labelled:
        ledger.labels.append(label_rows(batch.ids, batch.times / DAY, history.labels == 1), {}, now)
