"""What a command says when it needs packages that are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError

_FLARE = "NVIDIA FLARE", "On Linux", "federation"
_NEEDS = {
    "nvflare": _FLARE,
    "cryptography": _FLARE,
    "tenseal": ("TenSEAL, for encrypted updates", "On x86-64 Linux with Python 3.11 to 3.13", "encryption"),
}
"""For each package: what it is, where it installs, and the extra that brings it."""


@contextmanager
def needing_flare() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _NEEDS:
            raise
        what, where, extra = _NEEDS[package]
        raise InputError(
            f"This needs {what}, and the package {package} is missing. "
            f"{where}, install Dubio again with its extra after the wheel, folder or name, "
            f"as in: pip install '.[{extra}]'"
        ) from error
