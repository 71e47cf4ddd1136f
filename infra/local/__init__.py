"""Real Apache Kafka and Redis on this machine's loopback, for development, tests and benchmarks."""

from .programs import kafka_class_path
from .servers import LocalServers, local_servers

__all__ = ["LocalServers", "kafka_class_path", "local_servers"]
