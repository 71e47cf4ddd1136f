"""`dubio score`"""

import signal
from contextlib import nullcontext
from threading import Event
from typing import Annotated

from cyclopts import Parameter, validators

from .options import ANY_HARDWARE, LOCAL, Exact, HardwareOptions, Json, ModelFolder, Servers, Threshold
from .output import report


def score(
    model: ModelFolder,
    /,
    *,
    threshold: Threshold = 0.4,
    batch_size: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=20_000))] = 2000,
    batch_wait_ms: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=5000))] = 20,
    review_window: str = "4h",
    instance: str | None = None,
    exact: Exact = False,
    servers: Servers = LOCAL,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Decide the transactions on Kafka, each exactly once, until stopped. Several may run side by side.

    Example: `dubio score model --bootstrap kafka-1:9092 --redis redis://cache:6379`

    Parameters
    ----------
    batch_size
        The most transactions in one batch.
    batch_wait_ms
        How long a batch waits to fill, from its first transaction.
    review_window
        How long investigators have: a review's `review_by` is this long after its decision.
    instance
        This scorer's name, which no other may share and a restart should keep. Unless given, the
        host's name and a number.
    """
    stop = Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())

    from ..infra.instances import instance_name
    from ..infra.topics import require_topics
    from ..models.policy import Policy
    from ..models.storage import load_bundle
    from ..offline.reading import parse_duration
    from ..stream.decider import Decider
    from ..stream.scorer import TOPICS, Pace, Scorer
    from ..stream.stores import RedisStore

    window = parse_duration(review_window)
    pace = Pace(batch_size=batch_size, batch_wait=batch_wait_ms / 1000, review_window=window)
    decider = Decider(load_bundle(model), Policy(threshold), hardware.choose())
    require_topics(servers, *TOPICS)
    roles = decider.bundle.contract.roles
    scorer = Scorer(servers, decider, RedisStore(servers) if roles.card or roles.merchant else None, pace)
    with nullcontext(instance) if instance else instance_name(servers, "scorer") as name:
        scorer.run(name, stop)

    counts = ", ".join(f"{count:,} on {topic}" for topic, count in scorer.written.items()) or "nothing"
    report(scorer.written, f"Stopped, having written {counts}.", as_json)
