"""`dubio doctor`: concurrent health checks of everything that a scorer needs."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from ..infra.findings import Check, Finding
from ..infra.kafka import clients
from ..infra.kafka.checks import check_broker, check_topics
from ..infra.kafka.topics import Topic
from ..infra.redis import check_redis
from ..infra.settings import Settings
from ..infra.storage_check import check_storage
from ..models.devices import Device, Precision

if TYPE_CHECKING:
    from .currencies import Rates

_ORDER = (
    "broker",
    "producer",
    "topics",
    "offsets",
    "redis",
    "storage",
    "schema-registry",
    "model",
    "device",
    "fields",
    "feed",
    "card-key",
)


def examine(
    settings: Settings,
    model: Path | None = None,
    device: Device = "auto",
    precision: Precision = "auto",
    rates: "Callable[[], Rates] | None" = None,
) -> list[Finding]:
    """Run all checks. It joins no group and opens no transaction, so running scorers do not notice."""
    reaching = Check("broker", lambda: clients.cluster(settings))
    redis = Check("redis", lambda: check_redis(settings))
    storage = Check("storage", lambda: check_storage(settings))

    # Only now: PyTorch takes seconds to load, in which a silent server uses up its time.
    from .codecs.framing import registry_of
    from .currencies import Rates
    from .doctor_checks import (
        Readable,
        check_announced,
        check_device,
        check_given,
        check_offsets,
        check_producer,
    )
    from .feed.check import check_feed
    from .feed.sample import check_fields
    from .redaction.tokens import check_key

    checks = [storage, Check("device", lambda: check_device(device, precision))]
    if registry := registry_of(settings):
        checks.append(Check("schema-registry", registry.check))
    models: list[Check[Readable | list[Finding]]] = []
    if model:
        models.append(Check("model", lambda: check_given(model)))

    found: list[Finding] = []
    if isinstance(cluster := reaching.result(), list):
        found += cluster
    else:
        checks.append(Check("broker", lambda: check_broker(settings, cluster)))
        checks.append(Check("producer", lambda: check_producer(settings)))
        checks.append(Check("topics", lambda: check_topics(settings, cluster)))
        if Topic.TRANSACTIONS.named(settings) in cluster.topics:
            checks.append(Check("offsets", lambda: check_offsets(settings)))
        if Topic.SCORED.named(settings) in cluster.topics:
            checks.append(Check("feed", lambda: check_feed(settings)))
        if Topic.MODELS.named(settings) in cluster.topics:
            models.append(Check("model", lambda: check_announced(settings)))
            checks.append(Check("card-key", lambda: check_key(settings)))

    needs_redis = []
    for outcome in (check.result() for check in models):
        found += outcome.findings if isinstance(outcome, Readable) else outcome
        if outcome:  # a model that cannot be read may well have cards
            needs_redis.append(not isinstance(outcome, Readable) or outcome.needs_redis)
    bundles = [outcome.bundle for check in models if isinstance(outcome := check.result(), Readable)]
    if bundles and not isinstance(cluster, list) and Topic.TRANSACTIONS.named(settings) in cluster.topics:
        checks.append(Check("fields", lambda: check_fields(settings, bundles[-1], (rates or Rates)())))
    if models and not needs_redis:
        found.append(
            Finding("model", "warning", "None is announced, so scorers need their MODEL. Give it here too.")
        )
    if needs_redis and not any(needs_redis):
        found.append(Finding("redis", "skipped", "A model without cards or merchants does not need it."))
    else:
        checks.append(redis)
    found += [finding for check in checks for finding in check.result()]

    optional = {"card-key", "storage", "schema-registry", "fields"}
    unchecked = set(_ORDER) - optional - {finding.check for finding in found}
    found += [Finding(name, "skipped", "Mend the broker or the topics first.") for name in unchecked]
    return sorted(found, key=lambda finding: _ORDER.index(finding.check))
