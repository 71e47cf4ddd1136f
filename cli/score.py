"""`dubio score`"""

from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..errors import InputError
from ..infra.shadow import Shadow
from .deciding import deciding
from .options import (
    ANY_HARDWARE,
    LOCAL,
    UNMONITORED,
    Exact,
    HardwareOptions,
    Json,
    MonitoringOptions,
    Servers,
)
from .output import report
from .policy import USUAL_POLICY, PolicyOptions
from .rule_options import Rules
from .stopping import stop_signal


def score(
    model: Path | None = None,
    /,
    *,
    batch_size: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=20_000))] = 20_000,
    batch_wait_ms: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=5000))] = 1,
    review_window: str = "4h",
    duplicate_window: str = "24h",
    instance: str | None = None,
    shadow: str | None = None,
    exact: Exact = False,
    rules: Rules = None,
    servers: Servers = LOCAL,
    routing: PolicyOptions = USUAL_POLICY,
    hardware: HardwareOptions = ANY_HARDWARE,
    monitoring: MonitoringOptions = UNMONITORED,
    as_json: Json = False,
) -> None:
    """Decide the transactions on Kafka, each exactly once, until stopped. Several may run side by side.

    Example: `dubio score model --bootstrap kafka-1:9092 --redis redis://cache:6379`

    Parameters
    ----------
    model
        The folder of the model to run until another is announced, as the feedback service does.
    batch_size
        The most transactions in one batch. Below that, batches adapt to the traffic.
    batch_wait_ms
        How long a batch waits to fill, from its first transaction.
    review_window
        How long investigators have: a review's `review_by` is this long after its decision.
    duplicate_window
        How long after the first a repeated transaction is still noticed.
    shadow
        Decide the live transactions on the side, under this name, for `dubio shadow compare`.
    instance
        This scorer's name, which no other may share and a restart should keep. Unless given, the
        host's name and a number.
    """
    stop = stop_signal()

    from ..infra.kafka.topics import Topic

    if shadow and not model:
        raise InputError("A shadow needs its MODEL.")
    servers = Shadow.of(servers, shadow) if shadow is not None else servers
    monitoring.start(servers, "scoring", Topic.TRANSACTIONS)

    from ..infra.instances import instance_name
    from ..infra.runtime import collect_seldom
    from ..offline.reading import parse_duration
    from ..stream.kafka.batch_size import Pace
    from ..stream.scorer import Scorer
    from ..stream.state.shards import open_store

    if duplicate_window.strip().isdigit():
        raise InputError("--duplicate-window is a time, such as 24h, and no number of records. Leave it out.")
    window = parse_duration(review_window)
    pace = Pace(
        batch_size=batch_size,
        batch_wait=batch_wait_ms / 1000,
        review_window=window,
        duplicate_window=parse_duration(duplicate_window),
    )
    written = Counter[str]()
    with (
        deciding(model, servers, routing, rules, hardware.choose(), stop, exact=exact) as (decider, rates),
        nullcontext(instance) if instance else instance_name(servers, "scorer") as name,
    ):
        if decider:
            scorer = Scorer(servers, decider, partial(open_store, servers), pace, rates)
            collect_seldom()
            scorer.run(name, stop)
            written = scorer.written

    # A record of `scored` holds many rows, so its count would mislead.
    told = (f"{count:,} on {topic}" for topic, count in written.items() if topic != Topic.SCORED)
    counts = ", ".join(told) or "nothing"
    report(written, f"Stopped, having written {counts}.", as_json)
