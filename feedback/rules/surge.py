"""Noticing that the latest reviews are far more than usual."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from scipy.stats import poisson

from ...clock import DAY, HOUR
from ...models.policy.reasons import Reason
from .tally import PAYMENT, Evidence

WINDOWS = HOUR, 6 * HOUR, DAY
USUAL_FROM = 8 * DAY
FEWEST, TIMES_USUAL, BY_CHANCE = 10, 3, 1e-4
MOST_IDS = 200


class Surge(Struct, frozen=True, kw_only=True):
    """The reviews since a time, against the number that the week before would lead one to expect."""

    since: int
    reviews: int
    usual: float
    ids: list[str]
    """Of the latest, without those that were found genuine."""


def surge(evidence: Evidence) -> Surge | None:
    """In the window in which it is least likely to be chance. Audits and rules' reviews do not count."""
    now = evidence.snapshot.at
    tables, first, last = [PAYMENT.empty_table()], now, now
    for chunk in evidence.ledger.scan(evidence.snapshot, now - USUAL_FROM, now + DAY):
        routes = chunk["route"].cast(pa.string())
        decided = (
            np.asarray(routes.is_valid()) & (now - USUAL_FROM <= chunk.times) & (chunk.times <= now + DAY)
        )
        is_asked = pc.is_in(
            chunk["reason"].cast(pa.string()), pa.array([Reason.AUDIT.value, Reason.RULE.value])
        )
        reviewed = np.asarray(pc.equal(routes, "review").fill_null(False)) & ~np.asarray(is_asked)
        tables.append(chunk.take(np.flatnonzero(decided & reviewed), PAYMENT))
        first, last = chunk.times[decided].min(initial=first), chunk.times[decided].max(initial=last)
    reviews = pa.concat_tables(tables).sort_by("timestamp")
    times = reviews["timestamp"].cast(pa.int64()).to_numpy()

    found = []
    for window in WINDOWS:
        if (before := last - window - first) >= window:
            recent = int((times > last - window).sum())
            usual = float((len(times) - recent + 1) * window / before)
            if (
                recent >= max(FEWEST, TIMES_USUAL * usual)
                and (chance := poisson.sf(recent - 1, usual)) < BY_CHANCE
            ):
                found.append((chance, window, recent, usual))
    if not found:
        return None
    _, window, recent, usual = min(found)
    facts = evidence.facts(reviews[-min(recent, MOST_IDS) :])
    ids = facts.transaction_id[facts.label != 0].tolist()
    return Surge(since=int(last - window), reviews=recent, usual=round(usual, 1), ids=ids)
