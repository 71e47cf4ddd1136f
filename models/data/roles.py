"""Which column of a history file means what."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Column names by role. Every column without a role is a feature.

    A bundle keeps the roles it was trained with, so that later files need no options.
    """

    id: str | None = None
    time: str | None = None
    amount: str | None = None
    currency: str | None = None
    billing_amount: str | None = None
    billing_currency: str | None = None
    card: str | None = None
    merchant: str | None = None
    label: str | None = None
    label_time: str | None = None
    fraud_type: str | None = None
    categorical: tuple[str, ...] = ()
    """Features that are codes, though they are written as numbers."""
    ignore: tuple[str, ...] = ()
    time_unit: float | None = None
    """Seconds per unit of a numeric time column. Left out, the numbers are read as in a message."""
    time_zone: str | None = None
    """Of the times that have no offset, in files and in messages. Left out, they are in UTC."""
    dates: tuple[str, ...] = ()
    """Numeric features that are written as times. The model reads each as its age at the payment, in days."""
    filled: tuple[str, ...] = ()
    """Features that Dubio fills in itself, and that no file or message need have."""
    keys: tuple[str, ...] = ()
    """Categorical features that name an entity, such as a device. The model reads only their profiles."""
