"""The JSON messages on Dubio's topics. These types decode them, encode them and give their schemas."""

from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from ...arrays import FLOAT32_MAX
from ...clock import EARLIEST

LARGEST_MESSAGE = 64 * 1024
"""The size limit of a message, in bytes of key and value together."""
LONGEST_ID = 256
PREFIX = 5
"""Bytes before an event in Confluent's framing: a zero, and the id of its schema."""

BACKFILL_HEADER = "dubio-backfill"
"""Marks a transaction of the past: it feeds the features and gets no decision."""
SUPPLEMENT_HEADER = "dubio-supplement"
"""Marks backfill that the ledger already holds: it adds its new features there, and feeds no profile."""
ASSUMED_TIME_HEADER = "dubio-assumed-time"
"""Marks a label of the past whose time is a guess, and so says nothing of how long labels take."""
PRESUMED_HEADER = "dubio-presumed"
"""Marks a label that calls a payment of the past genuine only for want of a complaint."""
NATIVE_HEADER = "dubio-native"
"""Marks a transaction in Dubio's own shape and in major units, whatever --field and --minor-units say."""
DECISION_HEADER = "dubio-decision"
"""Holds the answer that `dubio serve` gave to a transaction, which a scorer adopts."""

Id = Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)] | int
OptionalId = Annotated[str, Meta(max_length=LONGEST_ID)] | int | None
Number = Annotated[float, Meta(ge=-FLOAT32_MAX, le=FLOAT32_MAX)]
Category = str | int | Number | bool | None
UnixTime = Annotated[float, Meta(ge=EARLIEST, le=1e19)]
Time = (
    Annotated[datetime, Meta(description="RFC 3339. Without an offset: UTC, or the model's time zone.")]
    | Annotated[UnixTime, Meta(description="Unix seconds; ms above 1e11, µs above 1e14, ns above 1e17.")]
)
Stamp = Annotated[str, Meta(extra_json_schema={"format": "date-time"})]

Route = Literal["approved", "declined", "challenge", "review"]
LabelSource = Literal["chargeback", "customer", "investigator", "authentication"]
Action = Literal["approve", "decline"]
"""What a review ends in."""
Settler = Literal["investigator", "deadline"]
"""Who ends a review."""


class Transaction(Struct, omit_defaults=True, gc=False):
    """A payment to decide. Key it by `card_id`, or by `transaction_id` where there is none."""

    transaction_id: Id
    timestamp: Time
    amount: Annotated[Number, Meta(description="In major units; negative for a refund.")]
    currency: Annotated[str, Meta(max_length=16)] | None = None
    card_id: Annotated[OptionalId, Meta(description="A token, never the card number.")] = None
    merchant_id: OptionalId = None
    features: dict[str, Category] | None = None
    billing_amount: Annotated[
        Number | None, Meta(description="The amount in the model's currency, if `currency` is another.")
    ] = None
    billing_currency: Annotated[str, Meta(max_length=16)] | None = None


class Decision(Struct, omit_defaults=True, gc=False):
    """What was decided. `action` is what to do now if the payment cannot wait for a review."""

    transaction_id: str
    card_id: str | None
    timestamp: Stamp
    route: Route
    action: Annotated[
        Literal["approve", "decline", "challenge"], Meta(description="A challenge only with --challenge.")
    ]
    reason: Annotated[str, Meta(description="New reasons may appear in any release.")]
    decided_by: Literal["model", "rule", "fallback", "investigator", "deadline"]
    decided_at: Stamp
    review_by: Stamp | None
    fraud_probability: float
    entropy: Annotated[float, Meta(description="In bits.")]
    mutual_information: Annotated[float, Meta(description="In bits.")]
    passes: int
    model_version: str
    policy_version: str
    degraded: Annotated[
        list[str] | None,
        Meta(description="What could not be trusted or reached: inputs, `profiles` or `model`."),
    ] = None
    rule: Annotated[str | None, Meta(description="The name of the rule or list that decided.")] = None
    reason_codes: Annotated[
        list[str] | None, Meta(description="On all but plain approvals: up to three, the strongest first.")
    ] = None
    rule_hits: Annotated[
        list[str] | None, Meta(description="All rules and lists that were true, in shadow or outranked too.")
    ] = None
    transaction: Annotated[Any, Meta(description="On a review: the transaction as it was sent.")] = None
    resembles: Annotated[
        list[str] | None, Meta(description="For resembles-fraud: the ids of the nearest verified frauds.")
    ] = None
    resembled_type: Annotated[str | None, Meta(description="Their fraud_type, if they have one.")] = None
    converted_amount: Annotated[
        float | None, Meta(description="On a review of a payment in another currency: what it was taken for.")
    ] = None
    converted_currency: Annotated[str | None, Meta(description="The model's currency.")] = None


class Label(Struct, omit_defaults=True, gc=False):
    """What became known of a transaction, and when. Key it by `transaction_id`."""

    transaction_id: Id
    is_fraud: Annotated[bool | None, Meta(description="null withdraws this source's label.")]
    source: LabelSource
    timestamp: Time
    fraud_type: str | None = None


MESSAGES = {"transaction": Transaction, "decision": Decision, "label": Label}


def is_framed(value: bytes | None) -> bool:
    return value is not None and len(value) > PREFIX and value[0] == 0


def json_schema(message: str) -> dict[str, Any]:
    """The JSON Schema of one of `MESSAGES`."""
    (definition,) = msgspec.json.schema(MESSAGES[message])["$defs"].values()
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **definition}
