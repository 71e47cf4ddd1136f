"""`dubio score`"""

from collections import Counter
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from ..errors import InputError
from ..infra.shadow import Shadow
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
from .rule_options import Rules, rules_of_service
from .stopping import stop_signal


def score(
    model: Path | None = None,
    /,
    *,
    batch_size: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=20_000))] = 20_000,
    batch_wait_ms: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=5000))] = 1,
    review_window: str = "4h",
    duplicate_window: Annotated[int, Parameter(validator=validators.Number(gte=0, lte=10**7))] = 25_000,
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
        How many records of its partition a repeated transaction may come after the first, and be noticed.
    shadow
        Decide the live transactions on the side, under this name, for `dubio shadow compare`.
    instance
        This scorer's name, which no other may share and a restart should keep. Unless given, the
        host's name and a number.
    """
    stop = stop_signal()

    from ..infra.kafka.topics import Topic, create_topics, require_topics

    if shadow and not model:
        raise InputError("A shadow needs its MODEL.")
    servers = Shadow.of(servers, shadow) if shadow is not None else servers
    monitoring.start(servers, "scoring", Topic.TRANSACTIONS)

    from ..infra.instances import instance_name
    from ..infra.runtime import collect_seldom
    from ..models.storage import load_bundle
    from ..offline.reading import parse_duration
    from ..offline.reading.rates import read_rates
    from ..stream.currencies import Rates, RatesFile
    from ..stream.decider import Decider
    from ..stream.kafka.batch_size import Pace
    from ..stream.rollout.announcements import Announcer
    from ..stream.rollout.hot_swap import hot_swapping
    from ..stream.scorer import TOPICS, Scorer
    from ..stream.state.stores import RedisStore

    window = parse_duration(review_window)
    pace = Pace(
        batch_size=batch_size,
        batch_wait=batch_wait_ms / 1000,
        review_window=window,
        duplicate_window=duplicate_window,
    )
    bundle, policy, place = load_bundle(model) if model else None, routing.choose(), hardware.choose()
    if servers.rates and bundle and not bundle.contract.currency:
        raise InputError("--rates needs a model that knows its currency. Train it with --currency.")
    own_rules = rules_of_service(rules, bundle, policy, servers)
    rates = RatesFile(servers.rates, read_rates) if servers.rates else Rates
    if shadow:
        require_topics(servers, Topic.TRANSACTIONS)
        create_topics(servers)
    require_topics(servers, *TOPICS)
    routing.require_topic(servers)
    if model and bundle:
        Announcer(servers).offer(model, bundle.version)
    written = Counter[str]()
    with (
        hot_swapping(
            servers, bundle, policy, stop, partial(Decider, hardware=place, exact=exact), own_rules
        ) as decider,
        nullcontext(instance) if instance else instance_name(servers, "scorer") as name,
    ):
        if decider:
            scorer = Scorer(servers, decider, partial(RedisStore, servers), pace, rates)
            collect_seldom()
            scorer.run(name, stop)
            written = scorer.written

    # A record of `scored` holds many rows, so its count would mislead.
    told = (f"{count:,} on {topic}" for topic, count in written.items() if topic != Topic.SCORED)
    counts = ", ".join(told) or "nothing"
    report(written, f"Stopped, having written {counts}.", as_json)
