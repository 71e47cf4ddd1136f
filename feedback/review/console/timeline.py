"""Where each payment lies on an entity's timeline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .views import Payment


class Dot(NamedTuple):
    """A payment's place, as shares of the chart's width and height. Amounts are on a logarithmic scale."""

    payment: Payment
    x: float
    y: float


def timeline(payments: Sequence[Payment]) -> list[Dot]:
    times = np.array([one.timestamp.timestamp() for one in payments])
    sizes = np.log1p([max(one.amount, 0) for one in payments])
    across = (times - times.min()) / span if (span := np.ptp(times)) else np.full(len(times), 0.5)
    return list(map(Dot, payments, across.tolist(), (sizes / (sizes.max() or 1)).tolist()))
