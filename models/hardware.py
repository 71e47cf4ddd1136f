"""Where the networks run, and in which precision."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self, get_args

import torch
from numpy.typing import NDArray
from torch import Tensor

from ..errors import InputError, one_of
from .devices import Device, Precision


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """Of the hidden layers in inference. Inputs, logits and all training stay in float32."""

    @classmethod
    def choose(
        cls,
        device: Device = "auto",
        precision: Precision = "auto",
    ) -> Self:
        """CUDA where there is a GPU, and bf16 where the hardware computes in it."""
        one_of(get_args(Device), device, "--device")
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda needs a GPU, and PyTorch finds none. Use --device cpu or auto.")
        place = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
        bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(place))
        return cls(place, torch.bfloat16 if bf16 else torch.float32)

    @property
    def rows(self) -> int:
        """Of a chunk."""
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
