"""Weights as they travel and as the coordinator keeps them: bytes, plain or encrypted."""

from collections.abc import Mapping
from typing import Protocol

import safetensors.numpy

from ...models.federated.averaging import Update, Weights
from .messages import Answer
from .rounds import CollectedUpdates, collect_updates

UNREADABLE = "its weights cannot be read"


class Packing(Protocol):
    """A bank's side."""

    def pack(self, weights: Weights) -> bytes: ...

    def unpack(self, packed: bytes) -> Weights:
        """Raises ValueError for what `pack`, or an average of such, did not give."""


class Adding(Protocol):
    """The coordinator's side."""

    def collect_updates(self, updates: Mapping[str, Answer], start: bytes) -> CollectedUpdates[bytes]: ...


class Plain:
    """Both sides, where the coordinator may read the updates."""

    def pack(self, weights: Weights) -> bytes:
        # safetensors writes an array's memory as it lies, which for a transposed one is out of order.
        return safetensors.numpy.save({name: array.copy(order="C") for name, array in weights.items()})

    def unpack(self, packed: bytes) -> Weights:
        try:
            return safetensors.numpy.load(packed)
        except (safetensors.SafetensorError, KeyError) as error:  # KeyError: a type that NumPy lacks
            raise ValueError("these are not weights") from error

    def collect_updates(self, updates: Mapping[str, Answer], start: bytes) -> CollectedUpdates[bytes]:
        readable, dropped = {}, {}
        for bank, update in updates.items():
            try:
                readable[bank] = Update(self.unpack(update.weights), update.labels)
            except ValueError:
                dropped[bank] = UNREADABLE
        counted = collect_updates(readable, self.unpack(start), dropped)
        return CollectedUpdates(counted.labels, counted.dropped, lambda: self.pack(counted.average()))
