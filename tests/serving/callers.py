"""Running `dubio serve`, and calling it."""

import io
import json
from contextlib import contextmanager, redirect_stdout

import httpx2

from dubio.cli.app import main
from dubio.infra.local.ports import free_ports
from tests import deployment

PATIENT = ("--deadline", "20s")
"""For tests that are not about time, on a machine that may be busy."""


def new_token(settings, name="gateway", role="payments"):
    with redirect_stdout(io.StringIO()) as printed:
        assert (
            main(["token", "create", name, "--role", role, "--json", *deployment.server_flags(settings)]) == 0
        )
    return json.loads(printed.getvalue())["token"]


def payment(name, second=0, **changes):
    features = {"channel": "online", "device_id": "d-1", "till": "7"}
    sent = {"transaction_id": name, "timestamp": 1_739_000_000 + second, "amount": 20, "currency": "EUR"}
    return sent | {"card_id": "c-1", "merchant_id": "m-1", "features": features} | changes


class Caller(httpx2.Client):
    def decide(self, sent, **options):
        response = self.post("/v1/decisions", json=sent, **options)
        assert response.status_code == 200, response.text
        return response.json()


@contextmanager
def replica(settings, model, token, *flags, port=None, verify=True, **options):
    port = port or free_ports(1)[0]
    with deployment.service(settings, "serve", model, "--port", port, "--json", *flags, **options) as process:
        url, headers = json.loads(process.stdout.readline())["url"], {"Authorization": f"Bearer {token}"}
        with Caller(base_url=url, headers=headers, timeout=60, trust_env=False, verify=verify) as caller:
            caller.process = process
            yield caller
