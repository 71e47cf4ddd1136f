"""Where the networks run, and in which precision."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import InputError, one_of
from .devices import Device, Precision

Array = TypeVar("Array", Tensor, NDArray[Any])
"""For arithmetic that is written once, and run by NumPy or by torch."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Hardware:
    """The device that the networks run on, and their precision in inference."""

    device: torch.device
    dtype: torch.dtype
    """Of the hidden layers in inference. Inputs, logits and all training stay in float32."""

    @classmethod
    def choose(
        cls,
        device: Device = "auto",
        precision: Precision = "auto",
    ) -> Self:
        """CUDA where a GPU computes, and bf16 where the hardware computes in it."""
        one_of(get_args(Device), device, "The device")
        if device != "cpu" and torch.cuda.is_available():
            try:
                return cls._on(torch.device("cuda"), precision)._probed()
            except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
                reason = str(error).strip().partition("\n")[0]
                fault = f"PyTorch {torch.__version__} finds a GPU, but cannot compute on it ({reason})."
                if device == "cuda":
                    raise InputError(
                        f"{fault} Check its driver, or choose the device cpu or auto."
                    ) from error
                _log.warning("%s Using the CPU.", fault)
        elif device == "cuda":
            raise InputError("PyTorch finds no GPU for the device cuda. Choose the device cpu or auto.")
        return cls._on(torch.device("cpu"), precision)

    @classmethod
    def _on(cls, device: torch.device, precision: Precision) -> Self:
        bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(device))
        return cls(device, torch.bfloat16 if bf16 else torch.float32)

    def _probed(self) -> Self:
        """A GPU that PyTorch finds may be full, taken by another process, or too old for its kernels."""
        square = torch.ones(8, 8, device=self.device, dtype=self.dtype)
        (square @ square).relu().sum().item()  # a kernel's error may show only when its result is awaited
        return self

    @property
    def rows(self) -> int:
        """The number of rows in a chunk."""
        return 2**16 if self.device.type == "cuda" else 2**10

    @property
    def tile(self) -> int:
        """Activations held at once: what the cores' caches hold, or what keeps a GPU busy."""
        return 2**28 if self.device.type == "cuda" else 2**19 * min(torch.get_num_threads(), 16)

    def take(self, array: NDArray[Any]) -> Tensor:
        """To a GPU through pinned memory, so that the host goes on while it is copied."""
        tensor = torch.from_numpy(array)
        return (
            tensor.pin_memory().to(self.device, non_blocking=True) if self.device.type == "cuda" else tensor
        )


CPU = Hardware(torch.device("cpu"), torch.float32)


class Threads:
    """Torch's threads for a loop of batches. On a small one, waking more costs more than it saves."""

    FEWEST_ROWS = 1000

    def __init__(self) -> None:
        self._most = self._now = torch.get_num_threads()

    def suit(self, rows: int) -> None:
        if rows and (wanted := self._most if rows >= self.FEWEST_ROWS else 1) != self._now:
            torch.set_num_threads(wanted)
            self._now = wanted


def local(tensor: Tensor) -> Any:
    """A NumPy view of a tensor on the CPU, where a call costs a fifth of what torch's does."""
    return tensor.numpy() if tensor.is_cpu else tensor


def local_weights(weights: Tensor) -> Any:
    return local(weights.detach().contiguous())


def on_host(array: Tensor | NDArray[Any]) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.cpu().numpy()


def library_of(array: Tensor | NDArray[Any]) -> Any:
    return np if isinstance(array, np.ndarray) else torch


def clipped(values: Array, low: float, high: float) -> Array:
    """In place."""
    return values.clip(low, high, out=values) if isinstance(values, np.ndarray) else values.clamp_(low, high)


def _has_bf16(device: torch.device) -> bool:
    """Emulated bf16 is several times slower than float32, so only real instructions count."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch for a while, and leave the caller's random state as it was."""
    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(seed)
        yield
