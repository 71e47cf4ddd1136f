"""Lets Numba read the machine code that the container image was built with. See the Dockerfile."""

from numba.core.caching import InTreeCacheLocator


class ReadOnlyLocator(InTreeCacheLocator):  # type: ignore[misc]
    """Numba's own passes over a cache that it cannot also write to."""

    def ensure_cache_path(self) -> None:
        pass
