"""The HTTP endpoints for Prometheus and health probes: /metrics, /livez and /readyz."""

import json
import time
from collections.abc import Iterable
from socketserver import ThreadingMixIn
from threading import Thread
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient
from prometheus_client import make_wsgi_app

from ..errors import ServiceError
from . import health
from .kafka import clients
from .kafka.topics import Topic
from .settings import Settings

KAFKA_PATIENCE = 2.0
"""Seconds between two questions to Kafka, and for its answer."""

_PROBES = {"/livez": health.stuck, "/readyz": health.obstacles}
_metrics = make_wsgi_app()


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True


class _Unlogged(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: object) -> None:
        pass


def serve_probes(host: str, port: int, settings: Settings, topic: Topic | None) -> None:
    """Serve the endpoints until the process ends. The service is not ready without the `topic`."""
    try:
        server = make_server(host, port, _answer, _Server, _Unlogged)
    except OSError as error:
        raise ServiceError(
            f"Metrics cannot be served on {host}:{port}: {error.strerror}. Choose another --metrics-port."
        ) from error
    Thread(target=server.serve_forever, daemon=True).start()
    if topic:
        Thread(
            target=_watch_kafka, args=(clients.admin(settings), topic.named(settings)), daemon=True
        ).start()


def _answer(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
    if not (probe := _PROBES.get(request["PATH_INFO"])):
        page: Iterable[bytes] = _metrics(request, respond)
        return page
    faults = probe()
    respond("503 Service Unavailable" if faults else "200 OK", [("Content-Type", "application/json")])
    return [json.dumps(faults).encode()]


def _watch_kafka(admin: AdminClient, topic: str) -> None:
    """A consumer cannot tell a quiet topic from a dead broker, so somebody has to ask."""
    while True:
        try:
            partitions = admin.list_topics(topic, KAFKA_PATIENCE).topics[topic].partitions.values()
        except KafkaException as failure:
            health.waiting("kafka", f"Kafka does not answer: {failure.args[0].str()}")
        else:
            if partitions and all(partition.leader >= 0 for partition in partitions):
                health.working("kafka")
            else:
                health.waiting("kafka", f"A partition of {topic} has no leader.")
        time.sleep(KAFKA_PATIENCE)
