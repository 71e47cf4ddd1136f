"""The demo's running totals of transactions sent and decisions received."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from typing import Self

import numpy as np

from ..models.policy.reasons import Reason
from ..offline.history import History
from ..stream.codecs.messages import Decision
from ..stream.codecs.outputs import ROUTES


class Totals:
    """Counts of the demo's decisions by route and by model, with their latencies."""

    def __init__(self, fraud_types: Mapping[str, str | None]) -> None:
        """`fraud_types` maps the id of each fraudulent transaction to its type."""
        self._fraud_types = fraud_types
        self._sent_at: dict[str, float] = {}
        self._latencies: list[float] = []
        self._busy = self._last = 0.0
        self.routes = Counter(dict.fromkeys(ROUTES, 0))
        self.frauds = self.routes.copy()
        """Of each route, the transactions that the history labels as fraud."""
        self.latest: deque[Decision] = deque(maxlen=3)
        """The latest decisions that were not approvals."""
        self.by_model: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """For each model in its turn: what it `decided`, the `frauds` among that, and those `stopped`."""
        self.resemblances = Counter[bool]()
        """Reviews for resembling a verified fraud, by whether they were one."""
        self.watched = ""
        self.of_watched = Counter[str]()
        """Of that type: the `frauds`, those `stopped`, and those `stopped_before` the federated round."""
        self.ruled = Counter[bool]()
        """Declines by a rule, by whether they were of that type."""
        self.labels = 0
        self.news = ""

    @classmethod
    def of(cls, *parts: History) -> Self:
        frauds = [part[part.labels == 1] for part in parts]
        return cls(
            {i: t for one in frauds for i, t in zip(one.transactions.ids, one.fraud_types, strict=True)}
        )

    @property
    def in_flight(self) -> int:
        return len(self._sent_at)

    def sent(self, transaction_id: str) -> None:
        self._sent_at[transaction_id] = time.monotonic()

    def decided(self, decision: Decision) -> None:
        self.routes[decision.route] += 1
        self.frauds[decision.route] += (is_fraud := decision.transaction_id in self._fraud_types)
        stopped = is_fraud and decision.route != "approved"
        self.by_model[decision.model_version].update(decided=1, frauds=is_fraud, stopped=stopped)
        self.resemblances.update({is_fraud: decision.reason == Reason.RESEMBLES_FRAUD})
        if is_watched := is_fraud and self._fraud_types[decision.transaction_id] == self.watched:
            self.of_watched.update(frauds=1, stopped=stopped)
        self.ruled[is_watched] += bool(decision.rule) and decision.action == "decline"
        if decision.route != "approved":
            self.latest.append(decision)
        if sent_at := self._sent_at.pop(decision.transaction_id, None):
            now = time.monotonic()
            self._latencies.append(now - sent_at)
            # A pause with nothing in flight does not count against the rate.
            self._busy, self._last = self._busy + now - max(sent_at, self._last), now

    def summary(self) -> dict[str, float]:
        median, tail = np.percentile(self._latencies.copy() or [0], [50, 99]) * 1000
        return {
            "decided": self.routes.total(),
            **self.routes,
            "frauds": self.frauds.total(),
            "frauds_declined": self.frauds["declined"],
            "frauds_reviewed": self.frauds["review"],
            "resembled": self.resemblances.total(),
            "frauds_resembled": self.resemblances[True],
            **{f"partners_{name}": count for name, count in self.of_watched.items()},
            "labels": self.labels,
            "models": len(self.by_model),
            "per_second": len(self._latencies) / (self._busy or 1),
            "latency_p50_ms": median,
            "latency_p99_ms": tail,
        }
