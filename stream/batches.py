"""A batch of transactions and a batch of decisions, each as columns."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ..arrays import Bools, Floats, Ints, Texts
from ..models.cascade.cascade import Sample
from ..models.data.features import Features, Rows
from ..models.ensemble.uncertainty import Prediction
from ..models.fewshot.support import Resemblance
from ..models.policy.actions import ACTION_NAMES, CHALLENGE, DECLINE, REVIEW
from .profiles.packing import Keys

TIME = pa.timestamp("ms", "UTC")
NAMES = pa.list_(pa.field("element", pa.string()))
"""The Arrow type of a list of texts, as Parquet gives it back."""
ROUTE_NAMES = ("approved", "declined", "challenge", "review")
"""In the order of `Action`."""
ACTIONS = np.array(ACTION_NAMES, object)

_ROUTES = np.array(ROUTE_NAMES, object)
_MOMENT, _NEVER = np.dtype("datetime64[ms]"), np.datetime64("NaT", "ms")
_LISTS = "degraded", "reason_codes", "rule_hits"
_objects_in = msgspec.json.Decoder(dict[str, Any]).decode_lines


@dataclass(frozen=True, kw_only=True)
class Transactions:
    """Transactions in the order they arrived. Every column has one element per transaction."""

    ids: Texts
    times: Ints  # event time; see `clock`
    amounts: Floats  # float64, in major units; negative for a refund
    currencies: Texts  # upper case
    cards: Texts
    merchants: Texts
    features: Features
    # These five are None where no row has a value, and else NaN or None in the rows that have none.
    billing_amounts: Floats | None = None  # what the sender converted the amount to
    billing_currencies: Texts | None = None  # of those; where not stated, the model's
    original_amounts: Floats | None = None  # of the payments that `currencies.convert` has converted
    original_currencies: Texts | None = None
    kept: Texts | None = None  # the features that the model does not read, as JSON; see `codecs.kept`

    @cached_property
    def known_keys(self) -> dict[tuple[str, ...], Keys]:
        """The cache of `entities.keys_of`."""
        return {}

    @cached_property
    def kept_objects(self) -> tuple[list[dict[str, Any]], set[str]]:
        """`kept`, decoded, and all the names in it."""
        objects = (
            [] if self.kept is None else _objects_in("\n".join([one or "{}" for one in self.kept.tolist()]))
        )
        return objects, set().union(*objects)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Rows) -> Self:
        columns = {column.name: getattr(self, column.name) for column in fields(self)}
        return type(self)(**{name: values[rows] for name, values in columns.items() if values is not None})

    def followed_by(self, later: Self) -> Self:
        columns: dict[str, Any] = {"features": Features.join([self.features, later.features])}
        for name in (column.name for column in fields(self) if column.name != "features"):
            parts = [(len(batch), getattr(batch, name)) for batch in (self, later)]
            if stated := [values for _, values in parts if values is not None]:
                gap = None if stated[0].dtype == object else np.nan
                columns[name] = np.concatenate([np.full(n, gap) if one is None else one for n, one in parts])
        return type(self)(**columns)


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """The decision on each of `transactions`."""

    transactions: Transactions
    prediction: Prediction
    reviewed: Bools
    review_chances: Floats
    actions: Ints  # each an `Action`, whether or not a review follows
    reasons: Texts
    reason_codes: Texts  # lists; None for a plain approval
    rules: Texts  # the name of the rule or list that decided; None where the policy did
    rule_hits: Texts  # lists of all the rules that were true; None where none was
    policy_actions: Ints  # what the policy would have done without rules
    policy_reasons: Texts  # and why, but for a review that it might have asked for
    degraded: Texts  # lists of the inputs that could not be trusted; None where all could
    resemblances: dict[int, Resemblance]  # by row
    passes: Ints
    sample: Sample
    model_version: str
    policy_versions: Texts
    decided_by: str = "model"  # where no rule did

    def __len__(self) -> int:
        return len(self.transactions)

    @property
    def routes(self) -> Ints:
        """Each row's route, as an index into `ROUTE_NAMES`."""
        return np.where(self.reviewed, REVIEW, self.actions)

    @property
    def declined(self) -> Bools:
        declined: Bools = self.actions == DECLINE
        return declined

    @property
    def challenged(self) -> Bools:
        challenged: Bools = self.actions == CHALLENGE
        return challenged

    def columns(self, decided_at: Ints, review_window: int) -> dict[str, NDArray[Any]]:
        """The fields that every `Decision` message has, in their order. No time is NaT."""
        moments = decided_at.astype(_MOMENT)
        return {
            "transaction_id": self.transactions.ids,
            "card_id": self.transactions.cards,
            "timestamp": self.transactions.times.astype(_MOMENT),
            "route": _ROUTES.take(self.routes),
            "action": ACTIONS.take(self.actions),
            "reason": self.reasons,
            "decided_by": np.array([self.decided_by, "rule"], object).take(self.rules.astype(bool)),
            "decided_at": moments,
            "review_by": np.where(self.reviewed, (decided_at + review_window).astype(_MOMENT), _NEVER),
            "fraud_probability": self.prediction.probability,
            "entropy": self.prediction.entropy,
            "mutual_information": self.prediction.mutual_information,
            "passes": self.passes,
            "model_version": np.array([self.model_version], object).repeat(len(moments)),
            "policy_version": self.policy_versions,
            "degraded": self.degraded,
            "rule": self.rules,
            "reason_codes": self.reason_codes,
            "rule_hits": self.rule_hits,
        }

    def table(self, decided_at: Ints, review_window: int) -> pa.Table:
        """The `columns` in Arrow."""
        columns, kinds = self.columns(decided_at, review_window), {"M": TIME, "O": pa.string()}
        types = (NAMES if name in _LISTS else kinds.get(one.dtype.kind) for name, one in columns.items())
        return pa.Table.from_arrays(list(map(pa.array, columns.values(), types)), list(columns))
