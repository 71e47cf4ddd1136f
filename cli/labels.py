"""`dubio labels`"""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from ..errors import InputError
from ..offline.spelling import PLAIN, Spelling
from .options import LOCAL, Json, Servers
from .output import progress_bars, report

if TYPE_CHECKING:
    from ..feedback.ledger.ledger import Ledger, Snapshot

labels = App(name="labels", help="Add labels, and see what those in the ledger say.")

AsOf = Annotated[
    str | None,
    Parameter(help="An event time: Unix seconds, or a date, by default in UTC. The latest unless given."),
]


@labels.command(name="import")
def import_file(
    file: Path,
    /,
    *,
    source: Literal["chargeback", "customer", "investigator", "authentication"] = "chargeback",
    known_at: str | None = None,
    id: str | None = None,
    label: str | None = None,
    label_time: str | None = None,
    all_fraud: bool = False,
    spelling: Spelling = PLAIN,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Send a file of chargebacks, or other labels, to the ledger. Sending one twice does no harm.

    Example: `dubio labels import chargebacks.csv --label-time "Report date"`

    Parameters
    ----------
    file
        CSV, Parquet or JSON Lines, with a transaction id on each row.
    source
        Of the rows that have no `source` of their own.
    known_at
        When the labels became known, for the rows that do not say.
    id
        The column of transaction ids, if it has no well-known name.
    label
        The column that says whether it was fraud. Without one, every row is a fraud.
    label_time
        The column that says when the label became known.
    all_fraud
        Every row is a fraud, whatever its other columns say.
    """
    from ..feedback.ledger.ledger import Ledger
    from ..infra.kafka.topics import Topic, require_topics
    from ..models.data.roles import Roles
    from ..offline.publishing import label_event, publish
    from ..offline.reading import parse_bound, read_labels
    from ..offline.reading.sheet import listed

    roles = Roles(id=id, label=label, label_time=label_time)
    time = parse_bound(known_at, roles, spelling) if known_at else None
    found = read_labels(file, roles, source, time, spelling, all_fraud=all_fraud, fields=servers.label_fields)
    require_topics(servers, Topic.LABELS)
    events = (label_event(0, one, assumed=assumed) for one, assumed in found)
    with progress_bars() as progress:
        publish(servers, events, len(found), progress)
    frauds = sum(one.is_fraud is True for one, _ in found)
    result: dict[str, object] = {"labels": len(found), "frauds": frauds, "matched": None, "unmatched": None}
    matches = f"There is no ledger in {servers.ledger}, so it is not known how many ids match a payment."
    if (ledger := Ledger(servers.ledger)).exists:
        ids = list(dict.fromkeys(str(one.transaction_id) for one, _ in found))
        unmatched = ledger.without_payment(ids)
        result |= {"matched": len(ids) - len(unmatched), "unmatched": len(unmatched)}
        matches = (
            "Of their ids, {matched:,} match a payment in the ledger, and {unmatched:,} do not.".format_map(
                result
            )
        )
        if unmatched:
            matches += f" These wait for their payment: {listed(unmatched, 3)}."
    report(result, f"Sent {len(found):,} labels, {frauds:,} of fraud. {matches}", as_json)


@labels.command
def status(
    *, as_of: AsOf = None, window: str = "30d", servers: Servers = LOCAL, as_json: Json = False
) -> None:
    """Estimate the labels' delays, and the fraud rate, precision and recall of the live decisions.

    Example: `dubio labels status --window 14d`

    Parameters
    ----------
    window
        How far back the decisions go that are measured.
    """
    from rich.console import Console

    from ..feedback.labels.estimates import Status
    from ..feedback.ledger.ledger import Ledger
    from ..offline.reading import parse_duration
    from ..offline.report.status import status_tables

    with (ledger := Ledger(servers.ledger)).held():
        found = Status.of(ledger, _snapshot(ledger, as_of), parse_duration(window))
        ids = ledger.label_matches()
    if as_json:
        print(json.dumps(asdict(found) | ids._asdict(), allow_nan=False))
    else:
        Console().print(*status_tables(found))
        print(
            f"Of the labels' ids, {ids.matched:,} match a payment in the ledger, "
            f"and {ids.unmatched:,} wait for theirs."
        )


@labels.command
def export(
    *,
    out: Path,
    as_of: AsOf = None,
    version: str | None = None,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Write the training set as it was known at a time: the model's inputs, the labels and their weights.

    Example: `dubio labels export --as-of 2026-05-01 --out training.parquet`

    Parameters
    ----------
    out
        The .parquet file to write.
    version
        A retrained model, for the rows that it learned from, as far as retention has kept them.
    """
    import pyarrow.parquet

    from ..feedback.labels.weights import training_set
    from ..feedback.ledger.ledger import Ledger
    from ..feedback.retraining.registry import Registry

    if out.suffix.lower() != ".parquet":
        raise InputError(f"{out}: the training set is written as .parquet.")
    if as_of and version:
        raise InputError("--as-of and --version both set the time. Give one.")
    ledger, registry = Ledger(servers.ledger), Registry(servers.registry)
    with ledger.held():
        record = registry.read()
        if not (chosen := registry.find(version) if version else record.champion):
            raise InputError(f"No model is registered in {registry.folder}, so no columns are known.")
        made = [
            event.snapshot
            for event in record.events
            if event.version == chosen and event.snapshot and event.scores
        ]
        if version and not made:
            raise InputError(f"{chosen} was not retrained from this ledger. Give --as-of instead.")
        snapshot = made[0] if version else _snapshot(ledger, as_of)
        rows, table, _ = training_set(ledger, snapshot, registry.load(chosen).contract)
    table = table.drop_columns("entry")
    rows = rows.replace({"source": {"": "silence"}})
    for name in ("is_fraud", "source", "fraud_type", "weight"):
        table = table.append_column(name, pyarrow.array(rows[name]))
    with out.open("wb") as file:
        pyarrow.parquet.write_table(table, file)
    report({"out": str(out), "rows": len(table)}, f"Wrote {out}: {len(table):,} rows.", as_json)


def _snapshot(ledger: "Ledger", as_of: str | None) -> "Snapshot":
    from ..models.data.roles import Roles
    from ..offline.reading import parse_bound

    # Past the ledger's own time, silence would count for days that have not been.
    return ledger.snapshot(min(parse_bound(as_of, Roles()), ledger.now) if as_of else None)
