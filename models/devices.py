"""The names of devices and precisions, for what must not wait for torch to be imported."""

from typing import Literal

Device = Literal["auto", "cpu", "cuda"]
Precision = Literal["auto", "fp32", "bf16"]
