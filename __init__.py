"""Card fraud detection that knows when it does not know.

The names in `__all__` are the whole public API. Each is imported when it is first used, since torch is slow
to import and `dubio --help` has no need of it.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .errors import DubioError, InputError

__all__ = ["DubioClassifier", "DubioError", "InputError", "Model", "Reading", "load", "train"]

_MODULES = {
    "DubioClassifier": ".models.classifier",
    "Model": ".offline.api",
    "Reading": ".offline.options",
    "load": ".offline.api",
    "train": ".offline.api",
}

if TYPE_CHECKING:
    from .models.classifier import DubioClassifier
    from .offline.api import Model, load, train
    from .offline.options import Reading
else:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_MODULES[name], __name__), name)


def __dir__() -> list[str]:
    return __all__
