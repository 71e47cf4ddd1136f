"""A service's metrics, for Prometheus to scrape."""

from prometheus_client import start_http_server

from ..errors import ServiceError


def serve_metrics(host: str, port: int) -> None:
    """Until the process ends."""
    try:
        start_http_server(port, host)
    except OSError as error:
        raise ServiceError(
            f"Metrics cannot be served on {host}:{port}: {error.strerror}. Choose another --metrics-port."
        ) from error
