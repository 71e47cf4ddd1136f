"""The feedback service's Prometheus metrics."""

import time
from math import inf, nan
from typing import get_args

import numpy as np
from prometheus_client import Counter, Gauge

from ..clock import DAY, SECOND
from ..models.bundle import Bundle
from ..stream.codecs.messages import LabelSource, Settler
from .labels.challenges import AUTHENTICATION
from .ledger.ledger import ENOUGH_FOR_DELAYS, Ledger
from .retraining.triggers import drift_of

SURVEY_EVERY = 60
"""Seconds at least between two looks at the ledger, which take at most a fiftieth of the time."""
DELAYS_OF = 90 * DAY
"""The payments whose labels' delays are shown."""

BACKLOG = Gauge("dubio_review_backlog", "Open cases.")
FINAL_DECISIONS = Counter("dubio_final_decisions", "Decisions that ended a review.", ["by"])
OUTBOX_WAIT = Gauge("dubio_outbox_wait_seconds", "The age of the oldest verdict not yet on Kafka.")
LABELS = Counter("dubio_labels", "Labels written to the ledger.", ["source"])
LABEL_DELAY = Gauge("dubio_label_delay_seconds", "From a payment to its label.", ["quantile"])
DRIFT = Gauge("dubio_drift", "The population stability index of the champion's latest scores.")
CAUGHT_UP = Gauge("dubio_ledger_caught_up_timestamp_seconds", "When the ledger last held all that Kafka did.")

_QUANTILES = (0.5, 0.9)


class LedgerGauges:
    """Refreshes the gauges that need a query of the ledger: label delay and drift."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._due = ledger, -inf
        DRIFT.set(nan)
        for counter, names in ((FINAL_DECISIONS, Settler), (LABELS, LabelSource)):
            for name in get_args(names):
                counter.labels(name)  # at 0, for Prometheus sees no increase in a series that begins at 1
        CAUGHT_UP.set_to_current_time()

    def survey(self, champion: Bundle) -> None:
        if (begun := time.monotonic()) < self._due:
            return
        snapshot = self._ledger.snapshot()
        labels = self._ledger.delays(snapshot, snapshot.at - DELAYS_OF, ENOUGH_FOR_DELAYS)
        delays = labels.delay[labels.source != AUTHENTICATION].to_numpy(np.float64) / SECOND
        for quantile in _QUANTILES:
            LABEL_DELAY.labels(quantile).set(np.quantile(delays, quantile) if len(delays) else nan)
        drift = drift_of(champion, self._ledger)
        DRIFT.set(nan if drift is None else drift)
        self._due = begun + max(SURVEY_EVERY, 50 * (time.monotonic() - begun))
