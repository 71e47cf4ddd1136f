"""`dubio feedback`"""

from functools import partial
from pathlib import Path
from typing import Literal

from ..errors import InputError
from ..models.devices import Device
from .learning import USUAL_LEARNING, LearningOptions
from .options import LOCAL, UNMONITORED, Json, MonitoringOptions, Positive, Servers
from .output import report
from .policy import USUAL_POLICY, PolicyOptions
from .stopping import stop_signal


def feedback(
    model: Path | None = None,
    /,
    *,
    promotion: Literal["auto", "manual"] = "auto",
    interval: Positive = 5,
    skip_lost: bool = False,
    no_cases: bool = False,
    case_retention: str = "400d",
    model_retention: str = "400d",
    device: Device = "auto",
    learning: LearningOptions = USUAL_LEARNING,
    routing: PolicyOptions = USUAL_POLICY,
    servers: Servers = LOCAL,
    monitoring: MonitoringOptions = UNMONITORED,
    as_json: Json = False,
) -> None:
    """Keep the ledger, cases and outcomes, retrain, and tell the scorers what to run. Run one.

    Example: `dubio feedback --policy expected-loss --review-budget 1%`

    Parameters
    ----------
    model
        The first champion, if there is none yet. Unless given, the model that a scorer started with.
    promotion
        Whether a winner of the gate serves at once, or waits for `dubio models promote`.
    interval
        Seconds between writing the ledger and acting on it.
    skip_lost
        Go on although Kafka no longer holds the records that the ledger or the cases need next.
    no_cases
        Open no cases and send no final decisions, because a tool of your own does.
        The database is still opened, for rules and lists.
    case_retention
        How long a settled case is kept after its last verdict: such as 2000d, or forever.
    model_retention
        How long a model is kept after its last use, unless it serves or a rollback could return to it.
    device
        Where retraining runs.
    """
    stop = stop_signal()

    from ..infra.kafka.topics import Topic, require_topics

    monitoring.start(servers, "ledger", Topic.SCORED)

    from ..feedback.retention import Retention, sweeping
    from ..feedback.service import TOPICS, Feedback
    from ..models.hardware import Hardware
    from ..models.storage import load_bundle
    from ..stream.state.shards import open_store

    plan = learning.plan(routing.choose(audited=True), automatic_promotion=promotion == "auto")
    retention = Retention(_kept_for(case_retention, "case"), _kept_for(model_retention, "model"))
    Hardware.choose(device)  # fails now, if it must, and not at the first retraining
    first = load_bundle(model) if model else None
    require_topics(servers, *TOPICS)
    routing.require_topic(servers)
    service = Feedback(servers, plan, partial(open_store, servers), device)
    if first:
        service.registry.adopt(first, "The feedback service started with it.")
    with sweeping(servers, retention):
        service.run(stop, interval, skip_lost, cases=not no_cases)

    written = service.ledger.snapshot()
    sentence = f"Stopped. The ledger has taken in {written.rows:,} rows and {written.labels:,} labels."
    report({"rows": written.rows, "labels": written.labels}, sentence, as_json)


def _kept_for(duration: str, what: str) -> int | None:
    from ..clock import DAY
    from ..offline.reading import parse_duration

    if duration == "forever":
        return None
    if (kept := parse_duration(duration)) < DAY:
        raise InputError(f"--{what}-retention is at least 1d, or forever; {duration} is less.")
    return kept
