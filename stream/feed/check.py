"""`dubio doctor`'s check for feed incidents, read from the scorers' latest decisions."""

from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from ... import clock
from ...errors import OutageError
from ...infra.findings import Finding
from ...infra.kafka.reading import read_to_end
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ..batches import NAMES
from ..codecs.scored import read_chunk
from ..dead_letters.letter import Refusal
from ..profiles.derivation import PROFILES
from .reporting import LATEST_ROWS, broken_inputs, listed

_SPANS = (2 * clock.SECOND, 30 * clock.SECOND, 10 * clock.MINUTE)
"""It looks back only as far as it must, for a busy deployment writes megabytes a second."""


def check_feed(settings: Settings) -> list[Finding]:
    try:
        degraded = _latest_degraded(settings)
    except OutageError as error:
        return [Finding("feed", "skipped", f"It needs the right to read `scored`. {error}")]
    if not len(degraded):
        return [Finding("feed", "skipped", "Nothing was decided in the last 10 minutes.")]
    named = broken_inputs(degraded)
    if inputs := [name for name in named if name != PROFILES]:
        advice = (
            "The scorers' logs say what is wrong with it. Mend the sender, and the incident ends by itself."
        )
        return [Finding("feed", "failed", f"Payments are being decided without {listed(inputs)}. {advice}")]
    if named:
        advice = "Check that labels arrive, and that `dubio feedback` runs and keeps up."
        return [Finding("feed", "warning", f"Payments are being decided without their outcomes. {advice}")]
    return [Finding("feed", "ok", "The latest decisions name no broken input.")]


def _latest_degraded(settings: Settings) -> pa.ChunkedArray:
    for span in _SPANS:
        columns: list[tuple[int, pa.ChunkedArray]] = []
        for records in read_to_end(
            settings, Topic.SCORED.named(settings), clock.now() - span, aborted_too=True
        ):
            for record in records:
                with suppress(Refusal, KeyError):  # no scorer's, or an older one's
                    table = read_chunk(record.value()).select(["backfill", "degraded"])
                    live = table.filter(~pc.field("backfill"))
                    columns.append((record.timestamp()[1], live["degraded"]))
        if sum(len(column) for _, column in columns) >= LATEST_ROWS:
            break
    columns.sort(key=lambda pair: pair[0])
    return pa.chunked_array([chunk for _, column in columns for chunk in column.chunks], NAMES)
