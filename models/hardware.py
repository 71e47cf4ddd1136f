"""Where the networks run, and in which precision."""

from dataclasses import dataclass
from typing import Literal, Self

import torch

from ..errors import InputError


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype
    """Of the hidden layers in inference. Inputs, logits and all training stay in float32."""

    @classmethod
    def choose(
        cls,
        device: Literal["auto", "cpu", "cuda"] = "auto",
        precision: Literal["auto", "fp32", "bf16"] = "auto",
    ) -> Self:
        """CUDA where there is a GPU, and bf16 where the hardware computes in it."""
        if device == "cuda" and not torch.cuda.is_available():
            raise InputError("--device cuda needs a GPU, and PyTorch finds none. Use --device cpu or auto.")
        place = torch.device("cuda" if device != "cpu" and torch.cuda.is_available() else "cpu")
        bf16 = precision == "bf16" or (precision == "auto" and _has_bf16(place))
        return cls(place, torch.bfloat16 if bf16 else torch.float32)

    @property
    def tile(self) -> int:
        """Activations held at once: what a CPU's cache holds, or what keeps a GPU busy."""
        return 2**27 if self.device.type == "cuda" else 2**20


CPU = Hardware(torch.device("cpu"), torch.float32)


def _has_bf16(device: torch.device) -> bool:
    """Emulated bf16 is several times slower than float32, so only real instructions count."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
