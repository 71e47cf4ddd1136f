"""What a command says when it needs packages that are not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..errors import InputError


@contextmanager
def needing_flare() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in ("nvflare", "tenseal", "cryptography"):
            raise
        raise InputError(
            f"This needs NVIDIA FLARE, and the package {package} is missing. "
            "On Linux, install Dubio again with its extra after the wheel, folder or name, "
            "as in: pip install '.[federation]'"
        ) from error
