"""What a form or a call of the API says about rules and lists."""

from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from ....models.policy.actions import Then
from ....stream.rules.definitions import Rule
from ...rules.suggestion import MOST_CASES
from .parameters import LARGEST, Blank, Body

# Lengths are left to the rules' own checks, which say more than a validation error does.
Text = Annotated[str, Field(max_length=60_000), AfterValidator(lambda text: text.replace("\r\n", "\n"))]
Name = Annotated[str, Field(max_length=1000), AfterValidator(str.strip)]
Serial = Annotated[int, Field(ge=0, le=LARGEST)]
Expiry = Annotated[
    date | None, Blank, Field(description="The first day, in UTC, on which it does not apply.")
]


class Reasoned(Body):
    """A step that goes into the audit trail."""

    why: Text = ""


class Edit(Reasoned):
    """A change that makes a new version of the rules."""

    based_on: Serial | None = None
    """The version that you saw. If somebody has since changed the same rule, the answer is 409."""
    confirmed: bool = False
    """Make it although its back-test raises a concern."""


class Draft(Body):
    """A rule without its name."""

    when: Text = ""
    then: Then
    mode: Literal["live", "shadow"] = "shadow"
    until: Expiry = None
    note: Text = ""

    def named(self, name: str) -> Rule:
        return Rule(
            name=name, when=self.when, then=self.then, mode=self.mode, until=self.until, note=self.note
        )


class RuleEdit(Draft, Edit):
    """A rule as it is to be."""


class Trial(Draft):
    """A rule to back-test, as if it were live."""

    name: Name = "draft"
    """It takes the place of a rule that has this name."""
    days: int = Field(default=30, ge=1, le=400)


class Cases(Body):
    """The payments to suggest a rule for."""

    transaction_ids: list[Name] | None = Field(None, max_length=MOST_CASES)
    """By default, the latest confirmed frauds."""


class Approval(Body):
    """Whether a change that affects decisions waits for a second person."""

    needed: bool


class NewList(Body):
    """An empty list that decides nothing yet."""

    name: Name
    field: Name


class ListAction(Edit):
    """What a list does by itself with a payment whose value is on it."""

    then: Annotated[Then | None, Blank] = None
    """Null for nothing: only rules read it."""


class Values(Reasoned):
    """Some values of a list. A card number stands for its token."""

    values: list[Name] = Field(min_length=1)


class NewEntries(Values):
    """Values to put on a list. One that is there already gets the new reason and expiry."""

    until: Expiry = None
