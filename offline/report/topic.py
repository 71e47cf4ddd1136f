"""The tables of `dubio inspect --topic`: what would be understood, or the mapping that is missing."""

from collections.abc import Sequence

from ...infra.field_mapping import FEATURES, Path
from ...models.metrics.formats import percent
from ...stream.feed.reporting import listed
from ...stream.feed.sample import TopicSample
from ..reading.naming import recognise
from .table import Table

_ROLES = {"transaction_id": "id", "timestamp": "time", "card_id": "card", "merchant_id": "merchant"}
_ROLES |= {name: name for name in ("amount", "currency", "billing_amount")}
_BESIDE_THE_ROW = {"schema", "before", "source"}
"""Parts of Kafka Connect's and Debezium's envelopes."""


def suggested_fields(paths: Sequence[Path], features: Sequence[str]) -> list[str]:
    """Settings of --field for the values whose names are well known, and have only one place.

    >>> suggested_fields([("after", "Amount"), ("before", "Amount"), ("after", "mcc")], ["mcc"])
    ['amount=after.Amount', 'features=after']
    """
    paths = [path for path in paths if not _BESIDE_THE_ROW.intersection(path[:-1])]
    found = {}
    for name, role in _ROLES.items():
        leaf = recognise(role, [path[-1] for path in paths])
        if len(places := [path for path in paths if path[-1] == leaf]) == 1 and places[0] != (name,):
            found[name] = places[0]
    holders = {path[:-1] for path in paths if path[-1] in features or path[-2:-1] == (FEATURES,)}
    if len(holders) == 1 and holders != {(FEATURES,)}:
        found[FEATURES] = holders.pop()
    return [f"{name}={'.'.join(path) or '.'}" for name, path in found.items()]


def topic_tables(found: TopicSample, suggested: Sequence[str]) -> list[Table]:
    facts = [("Latest records read", f"{found.records:,}"), ("Understood", f"{found.understood:,}")]
    if found.span:
        facts += [
            ("Dated", found.span),
            ("Currencies", listed(found.currencies) or "none stated"),
            ("Without a rate", f"{found.unconverted:,}"),
            ("Cards", f"{found.cards:,}"),
            ("Merchants", f"{found.merchants:,}"),
        ]
    features = [(name, *map(percent, shares.values())) for name, shares in found.features.items()]
    places = [(".".join(path),) for path in found.paths if path[0] != "schema"]
    tables = [
        Table(found.topic, ("", ""), facts),
        Table(
            "Would be dead letters", ("Why", "Records"), [(k, f"{n:,}") for k, n in found.refusals.items()]
        ),
        Table("Their values lie at", ("Path",), places),
        Table("By their names, try", ("Setting",), [(f"--field {setting}",) for setting in suggested]),
        Table("The model's features", ("Feature", "Missing", "Unknown"), features),
        Table("Not read", ("Field",), [(name,) for name in found.unread] if found.understood else []),
    ]
    return [table for table in tables if table.rows]
