"""Dubio's services as processes, and an investigator at the console."""

import json
import os
from contextlib import closing, suppress
from dataclasses import replace
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from dubio.feedback.review.auth import accounts, credentials
from dubio.feedback.review.db.database import Database
from dubio.infra.local.ports import LOOPBACK, free_ports
from tests import deployment
from tests.chaos import rigged
from tests.forks import FORKS

FROZEN_POLICY = ("--policy", "entropy", "--audit-approvals", "0", "--audit-declines", "0")
"""Without a budget, whose threshold would depend on the order of arrival."""
FROZEN_LEARNING = ("--retrain-every", "never", "--extra-reviews", "0", "--block-cards", "never")


class Service:
    """Nothing restarts it but a fault's own script, so one that exits by itself fails the run."""

    def __init__(self, name, arguments, settings, folder, sabotage="none"):
        self.name, (self.port,), self.process = name, free_ports(1), None
        self._log, is_console = folder / f"{name}.log", arguments[0] == "console"
        self._readiness = "health" if is_console else "readyz"
        port = "--port" if is_console else "--metrics-port"
        if settings.storage and settings.database:
            settings = replace(settings, home=settings.home / name)  # as on a machine of its own
        flags = [port, self.port, "--log-format", "json", *deployment.server_flags(settings)]
        self._orders = list(map(str, [*arguments, *flags])), self._log, folder, sabotage

    def start(self):
        self.process = FORKS.Process(target=rigged.run, args=self._orders)
        self.process.start()

    def signal(self, number):
        os.kill(self.process.pid, number)

    def stop(self):
        self.process.terminate()
        self.process.join(120)
        assert self.process.exitcode == 0, f"{self.name} does not stop cleanly; see {self._log}"
        self.process = None

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.join()
            self.process = None

    def require_alive(self):
        assert self.process.is_alive(), f"{self.name} has exited:\n{self._log.read_text()[-2000:]}"

    def obstacles(self):
        """What its readiness probe says that it waits for."""
        self.require_alive()
        try:
            with urlopen(f"http://{LOOPBACK}:{self.port}/{self._readiness}", timeout=10):
                return {}
        except HTTPError as refusal:
            return json.load(refusal)
        except OSError:
            return {"port": "closed"}


def investigate(settings, console, acknowledged, stop):
    """Gives verdicts until stopped, whether or not the console is there."""
    with closing(Database(settings)) as database, database.writing() as turn:
        account = accounts.create(turn, accounts.OPERATOR, "investigator", "investigator")
        token = credentials.issue(turn, "token", account.id)

    def post(route, body):
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        request = Request(
            f"http://{LOOPBACK}:{console.port}/api/v1/{route}", json.dumps(body).encode(), headers
        )
        with urlopen(request, timeout=5) as answer:
            return json.load(answer)

    while not stop.wait(0.5):
        with suppress(OSError, HTTPException):
            if case := post("next", {}):
                post(f"cases/{case['id']}/verdict", {"is_fraud": case["id"] % 2 == 0})
                acknowledged.add(case["transaction_id"])
