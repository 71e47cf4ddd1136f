"""Serialising weights to bytes, plain or encrypted, for transport and for the coordinator's storage."""

from collections.abc import Mapping
from typing import Protocol

import safetensors.numpy

from ...models.federated.averaging import Update, Weights
from .messages import Answer
from .rounds import CollectedUpdates, collect_updates

UNREADABLE = "its weights cannot be read"


class Packing(Protocol):
    """How a bank serialises and deserialises weights."""

    def pack(self, weights: Weights) -> bytes: ...

    def unpack(self, packed: bytes) -> Weights:
        """Raises ValueError for what `pack`, or an average of such, did not give."""


class Adding(Protocol):
    """How the coordinator validates and averages serialised updates."""

    def collect_updates(self, updates: Mapping[str, Answer], start: bytes) -> CollectedUpdates[bytes]: ...


class Plain:
    """Unencrypted `Packing` and `Adding`, as safetensors: the coordinator can read the updates."""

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
