"""The console's response models, shared by the pages, the API and the exports.

Card numbers are masked on the way in here. A transaction's id is given whole, for rows are joined by it.
"""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from ....clock import as_datetime
from ....models.policy.actions import Then
from ....models.policy.reasons import Reason
from ....stream.codecs.messages import Action, Route, Settler
from ....stream.redaction.card_numbers import mask
from ..messages import Outcome
from ..verdicts import Kind


def moment(time: int | datetime) -> datetime:
    return time if isinstance(time, datetime) else as_datetime(time)


Masked = Annotated[str, AfterValidator(mask)]
Moment = Annotated[datetime, BeforeValidator(moment)]
ReasonName = Annotated[
    str,
    WithJsonSchema(
        {
            "anyOf": [{"type": "string", "enum": list(Reason)}, {"type": "string"}],
            "description": "A later release may add others.",
        }
    ),
]


class View(BaseModel):
    """The base of the response models, which are filled from objects' attributes."""

    model_config = ConfigDict(from_attributes=True, use_attribute_docstrings=True)


class Verdict(View):
    """An investigator's finding on a case: fraud or genuine."""

    id: int
    case_id: int
    by: str
    kind: Kind
    """`final` also sent the final decision; the others are labels only."""
    is_fraud: bool
    fraud_type: str | None
    note: str
    at: Moment


class Label(View):
    """What one source said of a payment. A null `is_fraud` withdraws its earlier label."""

    is_fraud: bool | None
    source: str
    fraud_type: Masked | None
    timestamp: Moment


class Case(View):
    """A payment that was sent to review, with its deadline, its claim and its settlement."""

    id: int
    transaction_id: str
    card_id: Masked | None
    merchant_id: Masked | None
    amount: float
    currency: Masked | None
    paid_at: Moment
    reason: ReasonName
    action: Action
    """What the deadline would confirm."""
    fraud_probability: float
    expected_loss: float
    """Of letting `action` stand."""
    opened_at: Moment
    review_by: Moment
    settled_at: Moment | None
    settled_by: Settler | None
    outcome: Outcome | None
    claimed_by: str | None
    claimed_until: Moment | None
    verdict: Verdict | None = None
    """The latest."""
    is_sent: bool = True
    """False while its final decision or its verdict is stored, but not yet on Kafka."""
    label: Label | None = None
    """The one that counts. A chargeback or a customer's report outranks a verdict."""


class Listing(View):
    """One page of cases."""

    cases: list[Case]
    has_more: bool
    count: int | None = None
    """Of all open cases that match. Settled ones are not counted."""


class AuditEntry(View):
    """One row of the audit trail."""

    id: int
    at: Moment
    actor: str
    action: str
    case_id: int | None
    transaction_id: str | None
    detail: str


class Payment(View):
    """A row of the ledger, with the model's decision. Backfill has none."""

    entry: int
    transaction_id: str
    timestamp: Moment
    amount: float
    currency: Masked | None
    original_amount: float | None = Field(description="As it was paid, if `amount` is converted.")
    original_currency: Masked | None
    card_id: Masked | None
    merchant_id: Masked | None
    route: Route | None
    action: Then | None
    reason: ReasonName | None
    rule: str | None = Field(description="The rule or list that decided.")
    policy_action: Then | None = Field(description="Where a rule decided, what the policy would have done.")
    decided_at: Moment | None
    fraud_probability: float | None
    entropy: float | None
    mutual_information: float | None
    model_version: str | None
    policy_version: str | None
    passes: int | None = Field(
        description="Of the ensemble, behind the score; 0 where the small network gave it."
    )
    reason_codes: list[str] | None
    case: Case | None = None
    label: Label | None = None
    """The one that counts."""
    labels: list[Label] = []
    """As they came, the latest last."""


class Member(View):
    """The score of one member of the ensemble."""

    fraud_probability: float
    passes: list[float]
    """The first of its dropout passes."""


class Push(View):
    """A feature attribution: how far one feature's value moved the score."""

    feature: Masked
    value: Masked
    usual: Masked
    log_odds: float
    """What the value adds to the score's logit, against the usual one."""


class Precedent(View):
    """A similar payment whose label is known."""

    payment: Payment
    is_fraud: bool
    fraud_type: Masked | None
    likeness: float = Field(description="A cosine: 1 where the model sees no difference.")


class Recomputation(View):
    """The score as computed again from the ledger, and whether it agrees with the recorded one."""

    fraud_probability: float
    agrees: bool


class Code(View):
    """A reason code, as it was stored with the decision."""

    code: str
    sentence: str | None
    """What the cardholder may be told. Null for a code of a later release."""


class Entity(View):
    """One card, merchant, device, address or the like."""

    field: Masked
    value: Masked
    entry: int | None = None
    """That of a payment which names it. As `of`, it stands for a value that is masked."""


class Money(View):
    """A sum in one currency."""

    amount: float
    currency: Masked | None


class Group(View):
    """Open cases that have something in common."""

    shared: list[Entity]
    """The field may also be `rule`, `resembled_type` or `resembles`, as in a decision."""
    case_ids: list[int]
    money: list[Money]
    next_deadline: Moment


class Dossier(View):
    """All that is known of one transaction."""

    case: Case | None
    payment: Payment | None
    """Null until it has reached the ledger, and after the ledger's retention."""
    why: Masked
    rule: str | None
    """The rule or list that decided."""
    other_hits: list[str]
    """The rules and lists that were true as well, but in shadow or outranked."""
    reason_codes: list[Code]
    without_model: bool
    profiles_unknown: bool
    """The model decided without some of its profiles, as happens when labels stop."""
    has_left_ledger: bool
    """The payment is past the ledger's retention."""
    named: list[Entity]
    """Its card, merchant, device, address and the like."""
    recomputed: Recomputation | None
    """Null where the model that decided cannot be had."""
    members: list[Member]
    pushes: list[Push]
    features: list[tuple[Masked, Masked]]
    on_the_card: list[Payment]
    count_on_the_card: int
    """Within 30 days of this one. `on_the_card` has the nearest, and some from the days before those."""
    open_on_the_card: list[Case]
    count_open_on_the_card: int
    resembles: list[Payment]
    similar: list[Precedent]
    history: list[AuditEntry]
