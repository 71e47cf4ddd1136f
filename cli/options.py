"""Options that several commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter, validators

from ..infra.logs import log_as_json
from ..infra.settings import Settings
from ..models.devices import Device, Precision

if TYPE_CHECKING:
    from ..infra.health import Part
    from ..infra.kafka.topics import Topic
    from ..models.hardware import Hardware

Servers = Annotated[Settings, Parameter(name="*", group="Servers")]
LOCAL = Settings()

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Port = Annotated[int, Parameter(validator=validators.Number(gte=1, lte=65535))]
Seed = Annotated[int, Parameter(validator=validators.Number(gte=0, lt=2**63))]
Json = Annotated[bool, Parameter(name="--json", help="Print the result as one JSON object.")]
Positive = Annotated[float, Parameter(validator=validators.Number(gt=0))]

ModelFolder = Annotated[Path, Parameter(help="The folder that `dubio train` wrote.")]
LabelDelay = Annotated[str, Parameter(help="How long after a payment its label is known, such as 7d or 36h.")]
LogFormat = Annotated[
    Literal["text", "json"],
    Parameter(group="Monitoring", help="With json, each line is one object."),
]
Exact = Annotated[bool, Parameter(help="Run every pass of every member on every row, and not the cascade.")]


@Parameter(name="*", group="Hardware")
@dataclass(frozen=True, kw_only=True)
class HardwareOptions:
    """
    Parameters
    ----------
    device
        Where the networks run. `auto` takes a GPU if a trial computation runs on it, and else the CPU.
    precision
        Of the hidden layers in inference. `auto` takes bf16 only where the hardware computes in it.
    """

    device: Device = "auto"
    precision: Precision = "auto"

    def choose(self) -> "Hardware":
        from ..models.hardware import Hardware

        return Hardware.choose(self.device, self.precision)


ANY_HARDWARE = HardwareOptions()


@Parameter(name="*", group="Monitoring")
@dataclass(frozen=True, kw_only=True)
class MonitoringOptions:
    """
    Parameters
    ----------
    metrics_port
        Serve Prometheus metrics on this port at /metrics, and the probes /livez and /readyz.
    metrics_host
        The address to serve them on. They have no password.
    """

    metrics_port: Port | None = None
    metrics_host: str = "127.0.0.1"
    log_format: LogFormat = "text"

    def start(self, servers: Settings, part: "Part", topic: "Topic | None") -> None:
        """The service is unready until its `part` first reports that it works."""
        from ..infra import health
        from ..infra.probes import serve_probes

        start_log(self.log_format)
        health.waiting(part, "Starting.")
        if self.metrics_port:
            serve_probes(self.metrics_host, self.metrics_port, servers, topic)


def start_log(form: LogFormat) -> None:
    if form == "json":
        log_as_json()


UNMONITORED = MonitoringOptions()
