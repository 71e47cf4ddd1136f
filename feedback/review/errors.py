"""Why something that a person asked for is not done."""

from ...errors import InputError


class MissingError(InputError):
    """There is no such thing."""


class ConflictError(InputError):
    """Somebody else was first."""


class ForbiddenError(InputError):
    """Whoever asks may not."""


class ThrottledError(InputError):
    """Too many wrong passwords have been tried."""


_STATUSES = {ForbiddenError: 403, MissingError: 404, ConflictError: 409, ThrottledError: 429}


def status_of(error: InputError) -> int:
    """In HTTP."""
    return _STATUSES.get(type(error), 422)
