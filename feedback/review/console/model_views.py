"""The request and response models of the pages and the API of models."""

from typing import Annotated, Literal

from pydantic import AfterValidator, StringConstraints

from ....stream.redaction.card_numbers import mask
from ....stream.rules.definitions import LONGEST_NOTE
from ...retraining.registry import Kind
from .parameters import Body
from .rule_requests import Serial
from .views import Masked, Moment, View

State = Literal["serving", "waiting", "earlier", "withdrawn"]
Result = Literal["announced", "warming", "unannounced", "proposed", "lifted", "rejected"]


class ModelChange(Body):
    """A person's decision about the models."""

    why: Annotated[
        str,
        StringConstraints(strip_whitespace=True, min_length=1, max_length=LONGEST_NOTE),
        AfterValidator(mask),
    ]
    based_on: Serial
    """The `revision` that you saw. If the models have changed since, the answer is 409."""


class Promotion(ModelChange):
    """A decision to let a version serve."""

    force: bool = False
    """Promote it over the objections of its trial."""


class GateScores(View):
    """The gate's comparison of a challenger with the champion of its time, on labels new to both."""

    champion: float
    challenger: float
    """Their average precision."""
    least_gain: float
    """The lower end of the 95% interval of the difference."""
    champion_cost: float
    challenger_cost: float
    """Of their actions on those payments, in the model's currency. Both are 0 if it was not recorded."""
    frauds: int


class ModelEvent(View):
    """An entry in the model registry's history, such as a promotion or a rollback."""

    number: int
    time: Moment
    kind: Kind
    version: str | None
    """For a rollback, the version that serves again."""
    by: Masked
    login: str | None
    """The login that ran the command, or `console:NAME` for an account of the console."""
    why: Masked
    forced: bool
    scores: GateScores | None
    is_serving: bool
    """Whether this is the event by which the champion serves."""


class ModelVersion(View):
    """A model that has served or may."""

    version: str
    state: State
    """A winner of the gate is `waiting` until it is promoted. One that was rolled back is `withdrawn`."""
    since: Moment
    """When it was first recorded."""
    scores: GateScores | None
    """Null for a model that did not come through the gate."""


class ModelProposal(View):
    """A promotion that waits for a second analyst or admin to ask for it too."""

    version: str
    account_id: int
    by: str
    why: str
    time: Moment


class Models(View):
    """What serves and why, and what else could."""

    revision: int
    """Counts the promotions, rollbacks and lifts. A change names it in `based_on`."""
    champion: str | None
    serves_by: ModelEvent | None
    previous: str | None
    """The version that a rollback returns to."""
    is_held: bool
    """Whether a rollback stands, so that no retrained model takes over by itself."""
    last_to_decide: str | None
    """The version that made the latest decision in the ledger, when that was last surveyed."""
    needs_approval: bool
    proposal: ModelProposal | None
    versions: list[ModelVersion]
    """The latest first."""
    events: list[ModelEvent]
    """The latest 50 whose number is below `before`."""


class Training(View):
    """What a model learned from."""

    recipe: str
    rows: int
    frauds: int
    first_time: Moment
    last_time: Moment
    parent: str | None
    """The version that it was retrained from."""


class Design(View):
    """What a model is made of, and what it reads."""

    training: Training
    currency: str | None
    label_delay_days: float
    members: int
    passes: int
    """Of each member, with dropout."""
    has_student: bool
    has_few_shot_learner: bool
    numeric: list[str]
    categorical: list[str]
    entities: list[str]
    """Columns of which it reads only the profiles."""
    derived: list[str]
    ignored: list[str]
    sha256: str
    """Of its `bundle.json`, which holds the hash of its weights."""


class Model(ModelVersion):
    """One version, with its design and its part of the history."""

    design: Design | None
    fault: str | None
    """Why there is no `design`: its files are damaged, or past their retention."""
    events: list[ModelEvent]


class ModelTrial(View):
    """What a candidate would have done with the latest payments, beside the champion. Rules are left out."""

    version: str
    champion: str | None
    revision: int
    payments: int
    moves: dict[str, dict[str, int]]
    """The payments on each of the champion's routes, by the candidate's route."""
    declines: dict[str, int]
    """Of the `champion` and of the `candidate`, by action, and so with the reviews that lean to decline."""
    objections: list[str]
    new_profiles: list[str]


class ModelOutcome(View):
    """What came of a change."""

    result: Result
    """After `warming` or `unannounced`, the change is recorded and the feedback service tells the scorers."""
    champion: str | None
    revision: int
