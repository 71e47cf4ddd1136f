"""What `dubio score` and `dubio serve` both do before they decide."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from ..errors import InputError, OutageError
from ..files import Location
from ..infra.settings import Settings
from .policy import PolicyOptions
from .rule_options import rules_of_service

if TYPE_CHECKING:
    from ..models.bundle import Bundle
    from ..models.hardware import Hardware
    from ..stream.currencies import Rates
    from ..stream.decider import Decider


@contextmanager
def deciding(
    model: Path | None,
    servers: Settings,
    routing: PolicyOptions,
    rules: Path | None,
    hardware: "Hardware",
    stop: Event,
    *,
    exact: bool,
) -> Iterator[tuple[Callable[[], "Decider"] | None, Callable[[], "Rates"]]]:
    """Gives the decider and the rates now in force; no decider if it is stopped before a model comes."""
    from ..infra.kafka.topics import Topic, create_topics, require_topics
    from ..models.storage import load_bundle
    from ..offline.reading.rates import read_rates
    from ..stream.currencies import Rates, RatesFile
    from ..stream.decider import Decider
    from ..stream.rollout.announcements import Announcer
    from ..stream.rollout.hot_swap import hot_swapping
    from ..stream.scorer import TOPICS

    bundle, policy = load_bundle(model) if model else None, routing.choose()
    if servers.rates and bundle and not bundle.contract.currency:
        raise InputError("--rates needs a model that knows its currency. Train it with --currency.")
    own_rules = rules_of_service(rules, bundle, policy, servers)
    rates = RatesFile(servers.rates, read_rates) if servers.rates else Rates
    if servers.live is not servers:
        require_topics(servers, Topic.TRANSACTIONS)
        create_topics(servers)
    require_topics(servers, *TOPICS)
    routing.require_topic(servers)
    if model and bundle:
        Announcer(servers).offer(_shared_copy(bundle, servers) or model, bundle.version)
    with hot_swapping(
        servers, bundle, policy, stop, partial(Decider, hardware=hardware, exact=exact), own_rules
    ) as decider:
        yield decider, rates


def _shared_copy(bundle: "Bundle", servers: Settings) -> Location | None:
    """With --storage, the feedback service may be on another machine, and so cannot read MODEL itself."""
    if not servers.storage or servers.live is not servers:
        return None
    from ..feedback.retraining.registry import Registry

    registry = Registry(servers.registry)
    try:
        return registry.folder / registry.add(bundle)
    except (OutageError, OSError) as error:
        logging.getLogger("dubio").warning("MODEL is not copied for the feedback service. %s", error)
        return None
