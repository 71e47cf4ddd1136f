"""The errors with which a console request is refused, and their HTTP statuses."""

from ...errors import InputError


class MissingError(InputError):
    """The case, account or transaction that was asked for does not exist."""


class ConflictError(InputError):
    """The request conflicts with the current state, as when somebody else was first."""


class ForbiddenError(InputError):
    """The request is not allowed for whoever makes it."""


class ThrottledError(InputError):
    """Too many wrong passwords have been tried."""


_STATUSES = {ForbiddenError: 403, MissingError: 404, ConflictError: 409, ThrottledError: 429}


def status_of(error: InputError) -> int:
    """The HTTP status for an error."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 422)
