"""One retraining: a challenger that starts from the champion and goes through the gate.

The service runs it in a process of its own, where it can neither hold the service up nor crash it.
"""

import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Thread

import msgspec

from ...infra.objects import S3Access, locate
from ...models.devices import Device
from ...models.hardware import Hardware
from ...models.training.fine_tuning import update
from ...models.training.recipes import RECIPES
from ..ledger.ledger import Ledger, Snapshot
from .gate import Gate
from .registry import Event, Kind, Registry, Scores


@dataclass(frozen=True, kw_only=True)
class Job:
    """The inputs of one retraining: the champion's version, the ledger's snapshot, a seed and the reason."""

    champion: str
    snapshot: Snapshot
    seed: int
    reason: str

    def result(
        self, kind: Kind, finding: str, version: str | None = None, scores: Scores | None = None
    ) -> Event:
        why = f"Retrained {self.reason}: {finding}."
        return Event(
            kind=kind, version=version, by="feedback", why=why, snapshot=self.snapshot, scores=scores
        )


def retrain(job: Job, ledger: Ledger, registry: Registry, hardware: Hardware) -> Event:
    """Fine-tune the champion and gate the result. A winner is added to the registry, as `waiting`."""
    champion = registry.load(job.champion)
    gate = Gate.of(ledger, registry, job.snapshot, champion)
    examples, later, recipe = gate.examples, gate.later, RECIPES[champion.origin.recipe]
    fresh = gate.fresh
    ruling = gate.rule(
        fresh,
        recipe,
        lambda: update(champion.model, examples[~later], fresh[~later], recipe, job.seed, hardware),
        lambda challenger: update(challenger, examples, later, recipe, job.seed, hardware),
        hardware,
    )
    version = registry.add(ruling.winner) if ruling.winner else None
    return job.result(ruling.kind, ruling.finding, version, ruling.scores)


@dataclass(frozen=True)
class Order:
    """A job with its folders and device, as it is passed to the retraining process."""

    job: Job
    ledger: str
    registry: str
    device: Device
    s3: S3Access


class Worker:
    """Runs each retraining job in a subprocess."""

    def __init__(self, ledger: Ledger, registry: Registry, device: Device, s3: S3Access) -> None:
        self._places, self._device, self._s3 = (str(ledger.folder), str(registry.folder)), device, s3
        self._waiter = ThreadPoolExecutor(1)
        self._process: subprocess.Popen[bytes] | None = None

    def __call__(self, job: Job) -> Future[Event]:
        order = msgspec.json.encode(Order(job, *self._places, self._device, self._s3))
        # -P: a folder called dubio in the working directory is not the package.
        command = [sys.executable, "-P", "-m", __name__, order.decode()]
        self._process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        return self._waiter.submit(_result, self._process, job)

    def close(self) -> None:
        """Kill a retraining in progress. Nothing records it, so it is due again at the next start."""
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
    ledger, registry = Ledger(locate(order.ledger, order.s3)), Registry(locate(order.registry, order.s3))
    sys.stdout.buffer.write(
        msgspec.json.encode(retrain(order.job, ledger, registry, Hardware.choose(order.device)))
    )


if __name__ == "__main__":
    main()
