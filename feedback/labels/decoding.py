"""Labels as the ledger holds them, and decoding them from Kafka."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec
import pyarrow as pa

from ...infra.field_mapping import LABEL_FIELDS, FieldMapping, value_at
from ...infra.records import Received
from ...infra.settings import InputSettings
from ...models.data.normalisation import fold, truth_value
from ...stream.batches import TIME
from ...stream.codecs.envelopes import with_advice
from ...stream.codecs.framing import registry_of, unframed
from ...stream.codecs.limits import parse, require_short_ids
from ...stream.codecs.messages import ASSUMED_TIME_HEADER, PRESUMED_HEADER, Id, LabelSource
from ...stream.codecs.values import event_time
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


def decode_labels(
    records: Iterable[Received], settings: InputSettings | None = None
) -> tuple[pa.Table, list[DeadLetter]]:
    """With `settings`, a user's own events are read too. Dubio's own labels always are."""
    settings = settings or InputSettings()
    mapping, registry = settings.label_fields, registry_of(settings)
    rows, dead_letters = [], []
    for record in records:
        try:
            record = unframed(record, registry)
            rows.append(_row(parse(partial(_label, mapping), record.key, record.value), record))
        except Refusal as refusal:
            advised = refusal if mapping else with_advice(refusal, record.value, "label.transaction_id")
            dead_letters.append(DeadLetter(record, advised.cause, advised.detail))
    return pa.Table.from_pylist(rows, LABELS), dead_letters


class _Spelled(msgspec.Struct):
    """A label whose time may be spelled in any way that a transaction's may."""

    transaction_id: Id
    is_fraud: bool | None
    source: LabelSource
    timestamp: str | float
    fraud_type: str | None = None


_decode = msgspec.json.Decoder(_Spelled).decode


def _label(mapping: FieldMapping, text: str) -> _Spelled:
    with suppress(msgspec.ValidationError):
        own = _decode(text)
        if not mapping.paths or not _has_a_mapped_field(mapping, msgspec.json.decode(text)):
            return own
    event = msgspec.json.decode(text, type=dict)
    # A verdict that is not there is no withdrawal, and so a null counts as absent here.
    fields = {name: value for name in LABEL_FIELDS if (value := mapping.value(event, name)) is not None}
    if "is_fraud" in fields and (truth := truth_value(str(fields["is_fraud"]))) is not None:
        fields["is_fraud"] = truth
    if isinstance(source := fields.get("source"), str):
        fields["source"] = fold(source)
    if type(kind := fields.get("fraud_type")) in (int, float):  # a reason code
        fields["fraud_type"] = str(kind)
    return msgspec.convert(fields, _Spelled)


def _has_a_mapped_field(mapping: FieldMapping, event: object) -> bool:
    """A chargeback may have a `transaction_id` of its own, beside that of the payment which it disputes."""
    paths = (path for path in mapping.paths.values() if fold(path[0]) not in LABEL_FIELDS)
    return any(value_at(event, path) is not None for path in paths)


def _row(label: _Spelled, record: Received) -> dict[str, Any]:
    require_short_ids(label.transaction_id)
    if not (name := str(label.transaction_id).strip()):
        raise Refusal("invalid", "Expected an id, got only spaces - at `$.transaction_id`")
    return msgspec.structs.asdict(label) | {
        "transaction_id": name,
        "timestamp": event_time(label.timestamp),
        "arrived_at": record.sent_at,
        "time_assumed": record.is_marked(ASSUMED_TIME_HEADER),
        "presumed": record.is_marked(PRESUMED_HEADER) and label.is_fraud is False,
    }
