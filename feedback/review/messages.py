"""A message of `decisions.review`, and the final decision that follows it."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from ... import clock
from ...infra.records import Record
from ...models.data.normalisation import category
from ...stream.codecs.limits import parse
from ...stream.codecs.messages import LONGEST_ID, Action, Category, Decision, Number, OptionalId, Settler
from ...stream.codecs.outputs import ROUTES
from ...stream.codecs.values import milliseconds
from ...stream.redaction.records import Redaction

Outcome = Literal["approved", "declined"]
OUTCOMES: dict[Action, Outcome] = {"approve": "approved", "decline": "declined"}

_Short = Annotated[str, Meta(min_length=1, max_length=LONGEST_ID)]


class _Payment(Struct):
    amount: Number
    currency: str | None = None
    merchant_id: OptionalId = None


class Review(Struct):
    """The fields of a `decisions.review` message from which a case is opened."""

    transaction_id: _Short
    card_id: _Short | None
    timestamp: datetime
    action: Action
    reason: Annotated[str, Meta(max_length=64)]
    decided_at: datetime
    review_by: datetime
    fraud_probability: Annotated[float, Meta(ge=0, le=1)]
    transaction: _Payment
    converted_amount: Number | None = None
    converted_currency: str | None = None

    @property
    def times(self) -> tuple[int, int, int]:
        """Of the payment, the review and the deadline."""
        return milliseconds(self.timestamp), milliseconds(self.decided_at), milliseconds(self.review_by)


class Passed(Decision):
    """A decision whose transaction is left as raw JSON.

    The scorer passes on unread what its model does not use, so the transaction may hold any JSON.
    """

    transaction: Raw = msgspec.field(default_factory=Raw)


decision_in = msgspec.json.Decoder(Passed).decode


class _Features(Struct):
    features: dict[str, Raw] | None = None


def read_review(key: bytes | None, value: bytes | None) -> Review:
    """Decode a review. Raises `Refusal` if it is invalid, or if no final decision could be made of it."""
    parse(decision_in, key, value, enclosing=True)
    return parse(msgspec.json.Decoder(Review).decode, key, value, enclosing=True)


def redacted(
    key: bytes | None, message: bytes | None, redaction: Redaction
) -> tuple[bytes | None, bytes | None]:
    """A decision's key and message with card numbers tokenised, as the scorers of Dubio 0.1 passed them on.

    Raises `Refusal` if the message is invalid.
    """
    decision = parse(decision_in, key, message, enclosing=True)
    sent, card = bytes(decision.transaction), redaction.tokens.card(decision.card_id)
    if (transaction := redaction.value(sent)) != sent or card != decision.card_id:
        fields: dict[str, Any] = msgspec.structs.asdict(decision) | {
            "card_id": card,
            "transaction": Raw(transaction) if sent else None,
        }
        message = msgspec.json.encode(Decision(**fields))
    return key and redaction.key(key, decision.transaction_id), message


def features_in(message: bytes) -> dict[str, str | None]:
    """The features in a review message as they were sent; one that is no plain value stays JSON."""
    spelled: dict[str, str | None] = {}
    with suppress(ValueError, RecursionError):
        sent = msgspec.json.decode(decision_in(message).transaction, type=_Features).features or {}
        for name, raw in sent.items():
            spelled[name] = bytes(raw).decode()
            with suppress(ValueError):
                spelled[name] = category(msgspec.json.decode(raw, type=Category))
    return spelled


def final_decision(key: bytes | None, message: bytes, action: Action, by: Settler, now: int) -> Record:
    """The record of a review's final decision, with the review's key, reason, rule and scores."""
    fields: dict[str, Any] = msgspec.structs.asdict(decision_in(message)) | {
        "route": OUTCOMES[action],
        "action": action,
        "decided_by": by,
        "decided_at": clock.stamp(now),
        "review_by": None,
        "transaction": None,
    }
    if action == "approve":
        fields["reason_codes"] = None
    return Record(ROUTES[OUTCOMES[action]], key, msgspec.json.encode(Decision(**fields)))
