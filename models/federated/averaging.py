"""Federated averaging, and the checks that keep one bank from spoiling it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median, median_low

import numpy as np

from ...arrays import Floats

Weights = dict[str, Floats]
"""float32 arrays by name."""

MOST_LABELS = 10**10
MOST_TIMES_THE_MEDIAN = 20
MOST_TIMES_THE_REST = 4
"""So no bank has more than 80% of a round, even beside a single other."""

LARGEST_CHANGE = 10.0
"""Times the norm of the starting weights. Honest training reaches 3 in the first rounds."""

OUTLIER = 10.0
"""Times the median bank's change."""

HARMLESS_CHANGE = 0.2
"""Of the norm of the starting weights: no outlier, however little the other banks moved."""


@dataclass(frozen=True)
class Update:
    """One bank's contribution to a round: its weights and its count of labels."""

    weights: Weights
    """After the bank's local training."""
    labels: int
    """The labelled rows behind them, which is their weight in the average."""


def fault(update: Update, start: Weights) -> str | None:
    """What makes an update to `start` unusable, if anything. The text holds nothing of the bank's data."""
    if problem := count_fault(update.labels) or weights_fault(update.weights, start):
        return problem
    if not _change(update.weights, start) <= LARGEST_CHANGE:
        return f"its change is over {LARGEST_CHANGE:g} times the size of the starting weights"
    return None


def count_fault(labels: object) -> str | None:
    if isinstance(labels, int | np.integer) and not isinstance(labels, bool) and 1 <= labels <= MOST_LABELS:
        return None
    return f"its count of labels is not a whole number from 1 to {MOST_LABELS:,}"


def weights_fault(weights: Weights, like: Weights) -> str | None:
    """The fault, unless these are finite numbers with the names and shapes of `like`."""
    if missing := like.keys() - weights.keys():
        return f'"{min(missing)}" is missing'
    if len(weights) > len(like):
        return "it has arrays that the federation's model lacks"
    for name, array in weights.items():
        if array.shape != like[name].shape:
            return f'"{name}" has the shape {array.shape}, not {like[name].shape}'
        if array.dtype != np.float32:
            return f'"{name}" is {array.dtype}, not float32'
        if not np.isfinite(array).all():
            return f'"{name}" holds NaN or infinity'
    return None


def faults(updates: Mapping[str, Update], start: Weights) -> dict[str, str]:
    """The banks to leave out, and why: each update alone, and then beside the others."""
    found = {bank: problem for bank, update in updates.items() if (problem := fault(update, start))}
    sound = {bank: update for bank, update in updates.items() if bank not in found}
    if len(sound) < 3:  # of two, nobody can tell which is the odd one
        return found
    changes = [_change(update.weights, start) for update in sound.values()]
    sizes = shares([update.labels for update in sound.values()])
    for bank, change, size in zip(sound, changes, sizes, strict=True):
        # A larger bank takes more steps, and so goes further, as a random walk does.
        allowance = OUTLIER * math.sqrt(max(size / median(sizes), 1))
        if change > max(allowance * median(changes), HARMLESS_CHANGE):
            found[bank] = f"its change is over {allowance:.0f} times the median bank's"
    return found


def shares(labels: Sequence[int]) -> list[float]:
    """Each bank's part in the average: by its labels, up to a cap, for nobody can check a count.

    >>> shares([750, 150, 100])
    [0.75, 0.15, 0.1]
    >>> shares([10**9, 100])
    [0.8, 0.2]
    """
    counts = [min(int(count), MOST_TIMES_THE_MEDIAN * int(median_low(labels))) for count in labels]
    if len(counts) > 1:
        counts = [min(count, MOST_TIMES_THE_REST * (sum(counts) - count)) for count in counts]
    return [count / sum(counts) for count in counts]


def average(updates: Sequence[Update]) -> Weights:
    """The sum of share × weights over the banks, array by array."""
    parts = shares([update.labels for update in updates])
    averaged = {}
    for name, first in updates[0].weights.items():
        total = np.zeros(first.shape, np.float64)
        for part, update in zip(parts, updates, strict=True):
            total += np.float64(part) * update.weights[name]
        averaged[name] = total.astype(np.float32)
    return averaged


def _change(weights: Weights, start: Weights) -> float:
    """‖weights − start‖ / ‖start‖, over all arrays together. A start near zero counts as of norm 1."""
    moved = sum(np.square(weights[name].astype(np.float64) - start[name]).sum() for name in start)
    size = sum(np.square(array, dtype=np.float64).sum() for array in start.values())
    return math.sqrt(moved / max(size, 1))
