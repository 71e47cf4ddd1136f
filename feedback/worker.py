"""Retraining in a process of its own, where it can neither hold up the service nor take it down."""

import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Thread

import msgspec

from ..models.devices import Device
from ..models.hardware import Hardware
from .ledger import Ledger
from .registry import Event, Registry
from .retraining import Job, retrain


@dataclass(frozen=True)
class Order:
    job: Job
    ledger: str
    registry: str
    device: Device


class Worker:
    def __init__(self, ledger: Ledger, registry: Registry, device: Device) -> None:
        self._places, self._device = (str(ledger.folder), str(registry.folder)), device
        self._waiter = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, job: Job) -> Future[Event]:
        order = msgspec.json.encode(Order(job, *self._places, self._device))
        # -P: a folder called dubio in the working directory is not the package.
        command = [sys.executable, "-P", "-m", __name__, order.decode()]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        return self._waiter.submit(_result, self._process, job)

    def close(self) -> None:
        """Give up a retraining in hand. Nothing records it, so it is due again at the next start."""
        if self._process:
            self._process.kill()
        self._waiter.shutdown()


def _result(process: subprocess.Popen[bytes], job: Job) -> Event:
    with process:
        printed = process.stdout.read() if process.stdout else b""
        if process.wait():
            return job.result("failed", f"its process ended with status {process.returncode}; see the log")
    return msgspec.json.decode(printed, type=Event)


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    os.nice(10)  # a scorer on the same machine comes first
    Thread(target=_die_with_parent, daemon=True).start()
    order = msgspec.json.decode(sys.argv[1], type=Order)
    ledger, registry = Ledger(Path(order.ledger)), Registry(Path(order.registry))
    sys.stdout.buffer.write(
        msgspec.json.encode(retrain(order.job, ledger, registry, Hardware.choose(order.device)))
    )


if __name__ == "__main__":
    main()
