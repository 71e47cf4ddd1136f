"""`dubio feedback`"""

from functools import partial
from pathlib import Path
from typing import Literal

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
    device: Device = "auto",
    learning: LearningOptions = USUAL_LEARNING,
    routing: PolicyOptions = USUAL_POLICY,
    servers: Servers = LOCAL,
    monitoring: MonitoringOptions = UNMONITORED,
    as_json: Json = False,
) -> None:
    """Keep the ledger, cases and merchant features, retrain, and tell the scorers what to run. Run one.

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
    device
        Where retraining runs.
    """
    stop = stop_signal()

    from ..infra.kafka.topics import Topic, require_topics

    monitoring.start(servers, "ledger", Topic.SCORED)

    from ..feedback.service import TOPICS, Feedback
    from ..models.hardware import Hardware
    from ..models.storage import load_bundle
    from ..stream.state.stores import RedisStore

    plan = learning.plan(routing.choose(audited=True), automatic_promotion=promotion == "auto")
    Hardware.choose(device)  # fails now, if it must, and not at the first retraining
    first = load_bundle(model) if model else None
    require_topics(servers, *TOPICS)
    routing.require_topic(servers)
    service = Feedback(servers, plan, partial(RedisStore, servers), device)
    if first:
        service.registry.adopt(first, "The feedback service started with it.")
    service.run(stop, interval, skip_lost, cases=not no_cases)

    written = service.ledger.snapshot()
    sentence = f"Stopped. The ledger has taken in {written.rows:,} rows and {written.labels:,} labels."
    report({"rows": written.rows, "labels": written.labels}, sentence, as_json)
