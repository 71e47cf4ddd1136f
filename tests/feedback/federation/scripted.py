"""`dubio`, with a bank that trains when the test says so, and gives an update that is known beforehand."""

import sys

from safetensors.numpy import save

from dubio.cli.app import main
from dubio.feedback.federation import bank
from dubio.files import replacing
from dubio.models.federated.averaging import Update
from tests.conftest import wait_until

SCRIPT = {"a": (1.5, 0.01, 500), "b": (1.0, -0.02, 300), "c": (0.5, 0.03, 200)}
"""Each bank's factor and shift, which it applies to every weight, and its labels."""


class Scripted:
    def __init__(self, settings, charter, **_):
        self.home = settings.home

    def is_ready(self):
        return True

    def contribute(self, number, weights):
        self._keep(f"start-{number}", weights)
        train, fail = self.home / f"train-{number}", self.home / f"fail-{number}"
        wait_until(lambda: train.exists() or fail.exists(), patience=600)
        if fail.exists():
            raise ValueError("could not convert 'card 4417' to a number")
        factor, shift, labels = SCRIPT[self.home.name]
        return Update({name: factor * array + shift for name, array in weights.items()}, labels)

    def wants(self, number):
        return not (self.home / f"result-{number}").exists()

    def receive(self, number, weights):
        self._keep(f"result-{number}", weights)

    def _keep(self, name, weights):
        with replacing(self.home / name) as file:
            file.write(save(weights))


if __name__ == "__main__":
    bank.Bank = Scripted
    sys.exit(main(sys.argv[1:]))
