"""Batching for inference: features are encoded on the device, no more at a time than fits there."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..data.categories import Vocabulary
from ..data.encoding import Encoder
from ..data.features import Features
from ..hardware import Hardware

_T = TypeVar("_T")

_log = logging.getLogger(__name__)


class Batcher:
    """Encodes features in chunks that fit the device, and runs a function on each."""

    def __init__(self, vocabulary: Vocabulary, encoder: Encoder, hardware: Hardware) -> None:
        self._vocabulary, self._encoder = vocabulary, encoder.to(hardware.device)
        self._hardware, self._rows = hardware, hardware.rows
        self._on_cpu = all(tensor.is_cpu for tensor in self._encoder.tensors.values())
        self.tile = hardware.tile
        """Activations that the work on a chunk may hold at once."""

    @torch.inference_mode()
    def each(self, features: Features, work: Callable[[Tensor, Tensor, slice], _T]) -> list[_T]:
        """`work(inputs, codes, rows)` for each chunk of rows. If the GPU runs out, chunks halve for good."""
        return self.each_local(
            features, lambda inputs, codes, rows: work(torch.as_tensor(inputs), torch.as_tensor(codes), rows)
        )

    def each_local(self, features: Features, work: Callable[[Any, Any, slice], _T]) -> list[_T]:
        """The same with NumPy's arrays on the CPU. See `local`."""
        results, start = [], 0
        while start < len(features):
            rows = slice(start, min(start + self._rows, len(features)))
            try:
                results.append(work(*self._encoded(features[rows]), rows))
                start = rows.stop
            except torch.OutOfMemoryError:
                if self._rows == 1:
                    raise
                self._rows, self.tile = self._rows // 2, self.tile // 2
                _log.warning("The GPU is out of memory. Going on with %d rows at a time.", self._rows)
        return results

    def _encoded(self, features: Features) -> tuple[Any, Any]:
        numeric = features.numeric.astype(np.float32, copy=False)
        codes, take = self._vocabulary.encode(features.categorical), self._hardware.take
        if self._on_cpu:
            arrays: tuple[NDArray[Any], NDArray[Any]] = numeric, codes
            return self._encoder(*arrays), codes
        there = take(codes)
        return self._encoder(take(np.require(numeric, requirements=["C", "W"])), there), there
