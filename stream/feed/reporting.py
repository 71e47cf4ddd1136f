"""Reporting feed incidents: in the log as they open and end, and from the decisions that name them."""

import logging
from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

from ..fallback import MODEL
from .findings import Findings
from .monitor import FeedState
from .symptoms import Symptom

LATEST_ROWS = 200
"""An incident counts as open while any of so many latest decisions names its input."""

_log = logging.getLogger(__name__)


def log_incidents(before: FeedState | None, found: Findings, after: FeedState) -> None:
    earlier, still = before.incidents if before else [], after.incidents
    if not (seen := list(dict.fromkeys([*earlier, *found.incidents, *still]))):
        return
    if opened := [symptom for symptom in seen if symptom.input not in _inputs(earlier)]:
        _log.warning(
            "The feed is broken: %s in much of the traffic. Such payments are decided as `degraded`, and a "
            "sample is reviewed. Mend the sender, or if the change is meant, train a new model.",
            listed(map(str, opened)),
        )
    if ended := [name for name in _inputs(seen) if name not in _inputs(still)]:
        _log.warning("The feed's incident of %s is over.", listed(ended))


def broken_inputs(degraded: pa.ChunkedArray) -> list[str]:
    """The inputs that the latest decisions name as `degraded`, the commonest first."""
    named = Counter(pc.list_flatten(degraded[-LATEST_ROWS:]).to_pylist())
    return [name for name, _ in named.most_common() if name != MODEL]


def listed(names: Iterable[str], most: int = 5) -> str:
    """
    >>> listed("abcd", most=2)
    'a, b and 2 more'
    """
    names = list(names)
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def _inputs(symptoms: Iterable[Symptom]) -> dict[str, None]:
    return dict.fromkeys(symptom.input for symptom in symptoms)
