"""Labels as the ledger holds them, and decoding them from Kafka."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from ... import clock
from ...infra.records import Received
from ...stream.batches import TIME
from ...stream.codecs.json import milliseconds, parse, require_short_ids
from ...stream.codecs.messages import ASSUMED_TIME_HEADER, PRESUMED_HEADER, Label
from ...stream.dead_letters.letter import DeadLetter, Refusal

LABELS = pa.schema(
    {
        "transaction_id": pa.string(),
        "is_fraud": pa.bool_(),
        "source": pa.string(),
        "timestamp": TIME,
        "fraud_type": pa.string(),
        "arrived_at": TIME,  # on Kafka, by the wall clock
        "time_assumed": pa.bool_(),  # from a history that did not say when; no evidence of a delay
        "presumed": pa.bool_(),  # genuine for want of a complaint
    }
)

_decode = msgspec.json.Decoder(Label).decode


def decode_labels(records: Iterable[Received]) -> tuple[pa.Table, list[DeadLetter]]:
    rows, dead_letters = [], []
    for record in records:
        try:
            rows.append(_row(record))
        except Refusal as refusal:
            dead_letters.append(DeadLetter(record, refusal.cause, refusal.detail))
    return pa.Table.from_pylist(rows, LABELS), dead_letters


def _row(record: Received) -> dict[str, Any]:
    label = parse(_decode, record.key, record.value)
    require_short_ids(label.transaction_id)
    stated = label.timestamp
    time = milliseconds(stated) if isinstance(stated, datetime) else int(clock.from_unix(np.array(stated)))
    return msgspec.structs.asdict(label) | {
        "transaction_id": str(label.transaction_id),
        "timestamp": time,
        "arrived_at": record.sent_at,
        "time_assumed": record.is_marked(ASSUMED_TIME_HEADER),
        "presumed": record.is_marked(PRESUMED_HEADER) and label.is_fraud is False,
    }
