"""The Prometheus metrics of `dubio serve`, beside the counts of decisions that it shares with the scorer."""

from functools import cache

from prometheus_client import Counter, Gauge, Histogram

SECONDS = Histogram(
    "dubio_request_seconds",
    "From a request for a decision to its response.",
    buckets=[0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5],
)
LATE = Counter("dubio_requests_late", "Requests for a decision that were answered after their deadline.")
SHED = Counter("dubio_requests_shed", "Payments that were decided without the model, for want of time.")
AWAY = Gauge("dubio_server_away", "1 while requests are answered without this server.", ["server"])
SPOOLED = Gauge("dubio_spooled_records", "Answers that wait on this replica's disk for Kafka.")
_RESPONSES = Counter("dubio_responses", "Responses to requests for a decision.", ["status"])


@cache
def responses(status: int) -> Counter:
    return _RESPONSES.labels(status)
