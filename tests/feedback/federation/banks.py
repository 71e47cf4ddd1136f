"""A bank whose update can be worked out by hand."""

from dataclasses import dataclass, field

import numpy as np

from dubio.models.federated.averaging import Update

START = {"layer": np.array([[3, 0], [0, 4]], np.float32), "bias": np.zeros(1, np.float32)}


@dataclass
class Shifting:
    """It adds `shift` to every weight."""

    shift: float = 1
    labels: int = 100
    ready: bool = True
    asked: list = field(default_factory=list)
    received: dict = field(default_factory=dict)

    def is_ready(self):
        return self.ready

    def contribute(self, number, weights):
        self.asked.append(number)
        for array in weights.values():
            array += self.shift
        return Update(weights, self.labels)

    def wants(self, number):
        return number not in self.received

    def receive(self, number, weights):
        self.received[number] = weights


def fail(*_):
    raise ValueError("could not convert 'card 4417' to a number")


def shift_of(weights, start=START):
    """The one number by which all of these weights differ from the start."""
    assert weights.keys() == start.keys()
    changes = np.concatenate([(weights[name] - start[name]).ravel() for name in start])
    assert np.ptp(changes) < 1e-4
    return round(float(changes.mean()), 4)
