"""The OpenAPI document, with the schemas of the types that decode and encode the messages."""

from importlib.metadata import version
from typing import Any

import msgspec

from ..stream.codecs.messages import Decision, Transaction
from .problems import BEING_DECIDED, CONFLICT, OVERLOADED, UNKNOWN_ID, Problem

DECISIONS = "/v1/decisions"
DEADLINE_HEADER = "Dubio-Deadline-Ms"
SHORTEST_DEADLINE, LONGEST_DEADLINE = 10, 60_000

TRANSACTION = {
    "transaction_id": "t-1",
    "timestamp": "2026-03-01T12:00:00.250Z",
    "amount": 42.5,
    "currency": "EUR",
    "card_id": "c-9",
    "merchant_id": "m-3",
    "features": {"channel": "online", "distance_km": 3.2},
}
DECISION = Decision(
    transaction_id="t-1",
    card_id="c-9",
    timestamp="2026-03-01T12:00:00.250Z",
    route="approved",
    action="approve",
    reason="certain",
    decided_by="model",
    decided_at="2026-03-01T12:00:00.254Z",
    review_by=None,
    fraud_probability=0.0012,
    entropy=0.013,
    mutual_information=0.0004,
    passes=0,
    model_version="5c1f0e7a9b3d2c48",
    policy_version="expected-loss>3.1 costs=1,15,0.1,5",
)
_NO_TOKEN = Problem(401, "The token is missing, revoked or expired, or its role is not payments.")
_BAD_INPUT = (
    Problem(400, "The body is no JSON, or the deadline is out of range."),
    Problem(408, "The body did not arrive."),
    Problem(413, "The body is too large, or has too many features."),
    Problem(422, "Expected `float`, got `array` - at `$.amount`", "amount"),
)


def description() -> dict[str, Any]:
    template = "#/components/schemas/{name}"
    (transaction, decision, problem), schemas = msgspec.json.schema_components(
        [Transaction, Decision, Problem], ref_template=template
    )

    def content(schema: dict[str, Any], example: object) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema, "example": msgspec.to_builtins(example)}}}

    def responses(*problems: Problem) -> dict[str, Any]:
        refusals = {str(one.status): {"description": one.detail} | content(problem, one) for one in problems}
        return {"200": {"description": "The id's first decision."} | content(decision, DECISION)} | refusals

    deadline = {"type": "integer", "minimum": SHORTEST_DEADLINE, "maximum": LONGEST_DEADLINE}
    deciding = {
        "operationId": "decide",
        "summary": "Decide a payment. Sending it again returns the same decision.",
        "parameters": [{"name": DEADLINE_HEADER, "in": "header", "schema": deadline, "example": 100}],
        "requestBody": {"required": True} | content(transaction, TRANSACTION),
        "responses": responses(*_BAD_INPUT, _NO_TOKEN, CONFLICT, OVERLOADED),
    }
    looking_up = {
        "operationId": "get_decision",
        "summary": "The first decision on a payment of the last day, whichever way it came.",
        "parameters": [
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}, "example": "t-1"}
        ],
        "responses": responses(_NO_TOKEN, UNKNOWN_ID, BEING_DECIDED),
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Dubio's decisions", "version": version("dubio")},
        "paths": {DECISIONS: {"post": deciding}, f"{DECISIONS}/{{id}}": {"get": looking_up}},
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
        "security": [{"token": []}],
    }
