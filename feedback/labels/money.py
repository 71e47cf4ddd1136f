"""Money by the day: the fraud that was stopped and missed, and the genuine payments that were turned away."""

from dataclasses import dataclass
from datetime import date
from typing import Literal, Self

import numpy as np
import pandas as pd

from ...clock import DAY, as_datetime
from ...models.data.normalisation import currency_code
from ...models.metrics.counting import ratio
from ..ledger.ledger import Ledger, Snapshot
from .challenges import chance_of_fraud, priors
from .delays import Delays
from .reject_inference import chance_if_declined

DAYS = 90
LEAST_COMPLETE = 0.2
"""With a smaller share of the reports in, the rest is not estimated."""

Stopper = Literal["model", "rules", "investigators", "challenges"]


@dataclass(frozen=True)
class Amounts:
    """What became of some payments, by their value."""

    paid: float
    """Went through."""
    fraud_missed: float
    """Went through, and has been reported as fraud so far."""
    fraud_rate: float | None
    """`fraud_missed` as a share of `paid`."""
    labels_complete: float | None
    """The share of the fraud in `paid` that is normally reported by now; null while that is unknown."""
    fraud_stopped: float
    """By its label, and else as estimated."""
    fraud_stopped_confirmed: float
    """The part of it that has a label."""
    false_declines: float
    """Genuine and stopped, by its label, and else as estimated."""
    false_declines_confirmed: float
    undetermined: float
    """Stopped with nothing to estimate from, or challenged with no result. It is in no other amount."""

    @classmethod
    def of(cls, sums: pd.Series, delays_are_known: bool) -> Self:
        amounts = sums.drop(["mature", "judged_missed"]).to_dict()
        return cls(
            **{str(name): float(amount) for name, amount in amounts.items()},
            fraud_rate=ratio(sums.fraud_missed, sums.paid),
            labels_complete=ratio(sums.mature, sums.paid) if delays_are_known else None,
        )


@dataclass(frozen=True)
class Money:
    """The live payments of the last 90 days in UTC, in one currency, without refunds."""

    currency: str | None
    total: Amounts
    fraud_missed_expected: float | None
    """Once all reports have come."""
    by_day: dict[date, Amounts]
    """From the first that had a payment."""
    by_stopper: dict[Stopper, Amounts]
    """The payments that were stopped, by who first did so."""
    unconverted: int
    """How many payments are left out for being in another currency."""

    @classmethod
    def of(
        cls, ledger: Ledger, snapshot: Snapshot, complaints: Delays, currency: str | None, most: int | None
    ) -> Self | None:
        """None without live payments. `currency` is the model's; if it has none, the commonest counts."""
        today = snapshot.at - snapshot.at % DAY
        rows = ledger.endings(snapshot, today - (DAYS - 1) * DAY, most)
        if (rows := rows[~rows.backfill & (rows.amount > 0)]).empty:
            return None
        codes = rows.currency.map({one: currency_code(one) for one in rows.currency.dropna().unique()})
        codes = codes.astype("string").fillna("")
        currency = currency or str(rows.stands_for.groupby(codes).sum().idxmax())
        is_counted, days = codes.isin(["", currency]), range(rows.time.min() // DAY * DAY, today + 1, DAY)
        unconverted, rows = round(rows.stands_for[~is_counted].sum()), rows[is_counted]

        parts, known = _parts(rows, complaints, snapshot.at), complaints.is_known
        daily = parts.groupby(rows.time - rows.time % DAY).sum().reindex(days, fill_value=0)
        stops = parts[rows.stopped == 1].groupby(_stoppers(rows[rows.stopped == 1])).sum()
        total = Amounts.of(sums := parts.sum(), known)
        return cls(
            currency=currency or None,
            total=total,
            fraud_missed_expected=_expected(total, float(sums.judged_missed)),
            by_day={as_datetime(day).date(): Amounts.of(daily.iloc[n], known) for n, day in enumerate(days)},
            by_stopper={name: Amounts.of(stops.loc[name], known) for name in stops.index},
            unconverted=unconverted,
        )


def _parts(rows: pd.DataFrame, complaints: Delays, at: int) -> pd.DataFrame:
    """What each row adds to each sum."""
    value = rows.amount * rows.stands_for
    paid, stopped = value * (rows.stopped == 0), value * (rows.stopped == 1)
    estimate = np.where(rows.challenged, chance_of_fraud(rows, priors(rows)), chance_if_declined(rows))
    fraud, missed = rows.label.fillna(pd.Series(estimate, rows.index)), paid * (rows.label == 1)
    return pd.DataFrame(
        {
            "paid": paid,
            "mature": paid * complaints.arrived(at - rows.time.to_numpy()),
            "fraud_missed": missed,
            "judged_missed": missed * (rows.source == "investigator"),
            "fraud_stopped": stopped * fraud.fillna(0),
            "fraud_stopped_confirmed": stopped * (rows.label == 1),
            "false_declines": stopped * (1 - fraud).fillna(0),
            "false_declines_confirmed": stopped * (rows.label == 0),
            "undetermined": stopped * fraud.isna() + value * rows.stopped.isna(),
        }
    )


def _stoppers(stopped: pd.DataFrame) -> pd.Series:
    causes = [stopped.challenged, ~stopped.declined, stopped.overruled_by != ""]
    return pd.Series(np.select(causes, ["challenges", "investigators", "rules"], "model"), stopped.index)


def _expected(total: Amounts, judged: float) -> float | None:
    """Verdicts come at once, so only the rest of the missed fraud is still growing."""
    if (complete := total.labels_complete or 0) < LEAST_COMPLETE:
        return None
    return judged + (total.fraud_missed - judged) / complete
