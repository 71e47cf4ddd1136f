"""Joining a shadow's decisions to the live ones, from the two `scored` topics and the live labels."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import duckdb
import pyarrow as pa

from ... import clock
from ...errors import InputError
from ...infra.kafka.reading import read_to_end, received
from ...infra.kafka.topics import Topic, require_topics
from ...infra.settings import Settings
from ...infra.shadow import Shadow
from ...stream.batches import NAMES, TIME
from ...stream.codecs.scored import read_chunk
from ...stream.dead_letters.letter import Refusal
from ..labels.decoding import LABELS, decode_labels
from ..ledger import sql
from ..ledger.table import ENTRY, numbered
from .agreement import Cell, Stance

_DECIDED = pa.schema(
    {"timestamp": TIME, "amount": pa.float64(), "backfill": pa.bool_(), "review_chance": pa.float32()}
    | {"fraud_probability": pa.float64(), "degraded": NAMES}
    | dict.fromkeys(["transaction_id", "currency", "merchant_id", "route", "action", "reason"], pa.string())
    | dict.fromkeys(
        ["model_version", "policy_version", "rule", "policy_action", "policy_reason"], pa.string()
    )
)
_SHADOWED = """
    CREATE VIEW shadowed AS
    SELECT * FROM shadow QUALIFY entry = min(entry) OVER (PARTITION BY transaction_id)
"""
_CELLS = """
    SELECT
        live.route, live.action, live.reason, live.model_version, live.policy_version,
        own.route, own.action, own.reason, own.model_version, own.policy_version,
        facts.label = 1, count(*),
        coalesce(sum(live.amount) FILTER (live.amount > 0 AND coalesce(live.currency = $currency, true)), 0)
    FROM payments live FULL JOIN shadowed own USING (transaction_id) LEFT JOIN facts USING (transaction_id)
    GROUP BY ALL
"""


@dataclass(frozen=True)
class ShadowComparison:
    """The joined decisions, grouped into cells, and the currency of their amounts."""

    cells: list[Cell]
    currency: str | None
    """The most usual. Amounts leave out the others, and refunds."""


def compare_shadow(shadow: Shadow, since: int) -> ShadowComparison:
    """Compare each transaction's first decisions, of those that reached Kafka from `since` on."""
    require_topics(shadow.live, Topic.SCORED, Topic.LABELS)
    return sql.run(partial(_compare, shadow, since))


def _compare(shadow: Shadow, since: int, database: duckdb.DuckDBPyConnection) -> ShadowComparison:
    live = shadow.live
    # A label may overtake its payment.
    labels = read_to_end(live, Topic.LABELS.named(live), since - clock.DAY, at_once=2000)
    if not _load(database, "shadow", _DECIDED, _decisions(shadow, since)):
        raise InputError(
            f"The shadow has decided nothing since {clock.stamp(since)}. Start it, or widen --last."
        )
    _load(database, "scored", _DECIDED, _decisions(live, since))
    _load(database, "labels", LABELS, (decode_labels(map(received, records), live)[0] for records in labels))
    sql.create_views(database)
    database.execute(_SHADOWED)
    ((currency,),) = database.execute("SELECT mode(currency) FROM scored").fetchall()
    rows = database.execute(_CELLS, {"currency": currency}).fetchall()
    cells = [
        Cell(Stance(*row[:5]) if row[0] else None, Stance(*row[5:10]) if row[5] else None, *row[10:])
        for row in rows
    ]
    if not any(cell.live and cell.shadow for cell in cells):
        raise InputError(
            f"Since {clock.stamp(since)}, the shadow and the live scorers have decided no transaction in "
            "common. One is stopped or far behind: see that both run, or widen --last."
        )
    return ShadowComparison(cells, currency)


def _decisions(settings: Settings, since: int) -> Iterator[pa.Table]:
    for records in read_to_end(settings, Topic.SCORED.named(settings), since):
        tables = [_DECIDED.empty_table()]
        for record in records:
            with suppress(Refusal):  # the feedback service makes a dead letter of it
                chunk = read_chunk(record.value())
                tables.append(chunk.select([name for name in _DECIDED.names if name in chunk.column_names]))
        rows = pa.concat_tables(tables, promote_options="permissive").combine_chunks()
        yield rows.filter(~rows["backfill"].to_numpy())


def _load(
    database: duckdb.DuckDBPyConnection, name: str, schema: pa.Schema, parts: Iterable[pa.Table]
) -> int:
    """Make a table whose rows are numbered as `entry`, and return how many there are."""
    database.from_arrow(schema.append(ENTRY).empty_table()).create(name)
    count = 0
    for part in parts:
        database.from_arrow(numbered(part, count)).insert_into(name)
        count += len(part)
    return count
