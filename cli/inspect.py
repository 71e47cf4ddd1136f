"""`dubio inspect`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from ..errors import InputError
from ..infra.settings import Settings
from ..offline.options import EVERYTHING, Selection
from .history import AsModel, contract_in, read
from .options import LOCAL, Json, Servers


def inspect(
    history: Annotated[list[Path] | None, Parameter(help="CSV, Parquet or JSON Lines files.")] = None,
    /,
    *,
    topic: str | None = None,
    model: AsModel = None,
    reading: Selection = EVERYTHING,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Show what Dubio understands of a history or a live topic, and what each column or field is taken for.

    Example: `dubio inspect export.csv --time "Booked at" --label Chargeback`

    Parameters
    ----------
    topic
        The full name of a Kafka topic, whose latest records to read in place of a history.
    """
    if bool(history) == bool(topic):
        raise InputError("Name a history's files, or a live topic with --topic, but not both.")
    if topic:
        _inspect_topic(topic, model, servers, as_json)
    elif history:
        _inspect_history(history, model, reading, servers, as_json)


def _inspect_history(
    files: list[Path], model: Path | None, reading: Selection, servers: Settings, as_json: bool
) -> None:
    from rich.console import Console

    from ..offline.inspection import Inspection, warn_of_leaks
    from ..offline.report.inspection import inspection_tables
    from ..stream.redaction.tokens import Tokens

    found = Inspection.of(read(files, reading, contract_in(model), Tokens(servers, publishes=False)).rows)
    if as_json:
        print(json.dumps(asdict(found), allow_nan=False))
    else:
        Console().print(*inspection_tables(found))
    warn_of_leaks(found.leaks, found.frauds)


def _inspect_topic(topic: str, model: Path | None, servers: Settings, as_json: bool) -> None:
    from rich.console import Console

    from ..models.storage import load_bundle
    from ..offline.reading.rates import read_rates
    from ..offline.report.topic import suggested_fields, topic_tables
    from ..stream.currencies import NO_RATES
    from ..stream.feed.sample import sample_topic

    bundle = load_bundle(model) if model else None
    found = sample_topic(servers, topic, bundle, read_rates(servers.rates) if servers.rates else NO_RATES)
    suggested = suggested_fields(found.paths, bundle.contract.schema.names if bundle else ())
    suggested = [setting for setting in suggested if setting not in servers.field]
    if as_json:
        paths = [".".join(path) for path in found.paths]
        print(json.dumps(asdict(found) | {"paths": paths, "suggested_fields": suggested}, allow_nan=False))
    else:
        Console().print(*topic_tables(found, suggested))
