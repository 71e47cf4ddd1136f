"""What a scorer tells Prometheus. Only committed batches count."""

import numpy as np
from prometheus_client import Counter

from .decisions import Decisions

ANSWERS = Counter("dubio_answers", "Decisions, by the network that answered.", ["by"])
PASSES = Counter("dubio_passes", "Forward passes of the ensemble's members.")
SAMPLED = Counter("dubio_exact_sample", "Decisions that were drawn to run all passes too.")
OVERRULED = Counter("dubio_exact_disagreements", "Those to which the cascade gave another route or action.")


def count(decisions: Decisions) -> None:
    escalated = np.count_nonzero(decisions.passes)
    ANSWERS.labels("ensemble").inc(int(escalated))
    ANSWERS.labels("student").inc(int(len(decisions) - escalated))
    PASSES.inc(int(decisions.passes.sum()))
    SAMPLED.inc(decisions.sample.rows)
    OVERRULED.inc(decisions.sample.overruled)
