"""The routes' parameters and dependencies, with their limits."""

from datetime import date
from typing import Annotated, Any

from fastapi import Depends, Form, Path, Query, Request
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ....models.policy.reasons import Reason
from ....stream.codecs.messages import LONGEST_ID, Action
from ....stream.redaction.card_numbers import mask
from ....stream.redaction.tokens import Tokens
from ...updaters.support_set import LONGEST_TYPE
from ..db.database import Database
from ..evidence.explanation import CaseExplainer
from ..queue import Filters, names_a_transaction

LONGEST_NOTE = 2000
LARGEST = 2**63 - 2

Blank = BeforeValidator(lambda value: value or None)
"""A browser sends a field that was left empty as an empty text."""

Number = Annotated[int, Path(ge=0, le=LARGEST)]
Earlier = Annotated[int | None, Query(ge=0, le=LARGEST)]
Page = Annotated[int, Query(ge=1, le=2000)]
Day = Annotated[date | None, Blank, Query()]
Id = Annotated[str, Query(max_length=2 * LONGEST_ID)]
# A browser counts a line break as one character, and sends two.
Note = Annotated[str, Field(max_length=LONGEST_NOTE + 200)]
Typed = Annotated[str, Form(max_length=1000)]


class Body(BaseModel):
    """What a form or a call of the API sends. A misspelt field is refused, and not silently lost."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _without_hidden_fields(cls, sent: Any) -> Any:
        hidden = "csrf", "once"
        return {key: sent[key] for key in sent if key not in hidden} if isinstance(sent, dict) else sent


class Remark(Body):
    """An investigator's note on a case."""

    note: Note = ""


class Judgement(Remark):
    """Fraud or genuine."""

    is_fraud: bool
    fraud_type: str | None = Field(None, max_length=LONGEST_TYPE)


class Finding(Judgement):
    """An investigator's verdict on one case."""

    corrects: int | None = Field(None, description="To overrule the case's latest verdict, its id.")


async def _database(request: Request) -> Database:
    database: Database = request.app.state.database
    return database


async def _explainer(request: Request) -> CaseExplainer:
    explainer: CaseExplainer = request.app.state.explainer
    return explainer


def _searched(database: Database, tokens: Tokens, typed: str) -> str:
    """A card number becomes its token, which finds the card and may be repeated in pages and links."""
    if mask(typed) == typed:
        return typed
    with database.reading() as turn:
        if names_a_transaction(turn, typed):
            return typed
    return mask(typed if tokens.settings.card_ids_are_tokens else tokens.text(typed))


def _filters(
    database: Annotated[Database, Depends(_database)],
    explainer: Annotated[CaseExplainer, Depends(_explainer)],
    search: Id = "",
    reason: Annotated[Reason | None, Blank] = None,
    action: Annotated[Action | None, Blank] = None,
    least_amount: Annotated[float | None, Blank] = None,
) -> Filters:
    search = _searched(database, explainer.tokens, search.strip())
    return Filters(search=search, reason=reason, action=action, least_amount=least_amount)


async def _address(request: Request) -> str:
    return request.client.host if request.client else ""


Db = Annotated[Database, Depends(_database)]
Records = Annotated[CaseExplainer, Depends(_explainer)]
Narrowing = Annotated[Filters, Depends(_filters)]
Address = Annotated[str, Depends(_address)]
