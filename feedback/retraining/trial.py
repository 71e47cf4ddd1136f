"""A backtest of a candidate model against the champion on the ledger's recent traffic, without labels."""

from dataclasses import dataclass, field
from functools import partial
from math import sqrt
from typing import Self

import numpy as np
import pyarrow as pa

from ...arrays import Bools, Ints
from ...errors import InputError
from ...models.bundle import Bundle, Contract
from ...models.hardware import CPU, Hardware
from ...models.policy.actions import ACTION_NAMES, Stop
from ...models.policy.policy import Policy
from ...models.policy.reasons import Reason, Trait
from ...models.policy.traffic import SAMPLE_ROWS
from ...stream.batches import ROUTE_NAMES
from ...stream.codecs.scored import input_columns, read_inputs
from ...stream.decider import Decider
from ..ledger.feature_gaps import feature_gaps, in_any
from ..ledger.ledger import Ledger
from ..ledger.rederivation import inputs_of
from .registry import Registry

SURGE = 2
"""The factor by which a count must grow, beyond chance, to be a surge."""
COLLAPSE = 5
"""Likewise, by which declines must fall for a model to be taken for blind."""
STOPS: dict[Stop, float] = {"decline": 0.005, "challenge": 0.02}
LEAST_REVIEWS = 0.02
"""Shares of the traffic. A rise by less is no surge, however few there were before."""
DEVIATIONS = 3


@dataclass(frozen=True)
class Routes:
    """A model's routes and actions for some rows of the ledger."""

    routes: Ints
    actions: Ints
    strange: Bools
    """Unlike what it was trained on."""

    @classmethod
    def of(cls, bundle: Bundle, rows: pa.Table, policy: Policy, hardware: Hardware = CPU) -> Self:
        batch, derived = read_inputs(rows, bundle.contract)
        decisions = Decider(bundle, policy, hardware).judge(batch, batch.times, derived)
        return cls(
            decisions.routes, decisions.actions, np.isin(decisions.reasons, Reason.having(Trait.FORCED))
        )

    @property
    def reviewed(self) -> Bools:
        reviewed: Bools = self.routes == ROUTE_NAMES.index("review")
        return reviewed

    @property
    def declined(self) -> Bools:
        return self.taking("decline")

    def taking(self, action: Stop) -> Bools:
        rows: Bools = self.actions == ACTION_NAMES.index(action)
        return rows


@dataclass(frozen=True)
class Trial:
    """The result of a backtest: how the routes would change, and any objections to promotion."""

    payments: int
    moves: dict[str, dict[str, int]]
    """The payments for each route of the champion's, by the candidate's route."""
    declines: dict[str, int]
    """By `action`, of the champion and of the candidate."""
    objections: list[str]
    new_profiles: list[str] = field(default_factory=list)
    """The candidate's statistics that the champion lacks, if the ledger has traffic to warm them with."""

    @classmethod
    def of(cls, candidate: Bundle, ledger: Ledger, registry: Registry) -> Self:
        candidate.require_sound()
        if not (serving := registry.read().champion):
            return cls(0, {}, {}, [])
        try:
            (champion := registry.load(serving)).require_sound()
        except InputError:
            return cls(0, {}, {}, [f"the champion {serving} is damaged, so the two cannot be compared"])
        tables = _recent_rows(ledger, champion.contract, candidate.contract)
        objections = _mismatches(candidate.contract, champion.contract, tables[1])
        if not (payments := len(tables[1])):
            return cls(0, {}, {}, objections)
        policy = registry.policy()
        old, new = Routes.of(champion, tables[0], policy), Routes.of(candidate, tables[1], policy)
        justified = partial(registry.read().justified, candidate.version)
        objections += filter(
            None,
            [
                _surge("finds unfamiliar or incomplete", new.strange, old.strange, LEAST_REVIEWS),
                *(surge_of(one, new.taking(one), old.taking(one), justified(one)) for one in STOPS),
                _surge("reviews", new.reviewed, old.reviewed, LEAST_REVIEWS, policy.budget or 0),
                _collapse(new.declined, old.declined, usual_share("decline", champion, policy)),
            ],
        )
        routes = [(at, name) for at, name in enumerate(ROUTE_NAMES) if policy.step_up or name != "challenge"]
        moves = {
            before: {after: int(((old.routes == i) & (new.routes == j)).sum()) for j, after in routes}
            for i, before in routes
        }
        declines = {"champion": int(old.declined.sum()), "candidate": int(new.declined.sum())}
        new_profiles = [
            one.name for one in candidate.contract.profiled if one not in champion.contract.profiled
        ]
        return cls(payments, moves, declines, objections, new_profiles)


def surge_of(action: Stop, new: Bools, old: Bools, justified: float) -> str | None:
    """In words, if one model stops far more than another, and than the share that labels `justified`."""
    return _surge(f"{action}s", new, old, STOPS[action], justified)


def usual_share(action: Stop, bundle: Bundle, policy: Policy) -> float:
    """Of its held-out training rows, on which a model takes this action."""
    weighed = policy.weigh(bundle.usual.prediction, bundle.usual.amounts)
    return float((weighed.declines if action == "decline" else weighed.challenges).mean())


def unrecorded(wanted: Contract, serving: Contract, rows: pa.Table) -> list[str]:
    """The features of a model that the serving one does not read, and that none of these `rows` came with."""
    recorded = input_columns(serving)
    sent = (column for column in input_columns(wanted) if not column.name.startswith("derived."))
    return [one.name for one in sent if one not in recorded and rows[one.name].null_count == len(rows)]


def far_exceeds(count: float, usual: float, factor: float = SURGE) -> bool:
    """Whether a count is more than `factor` times another, beyond their Poisson noise.

    >>> far_exceeds(88, 1), far_exceeds(6, 1), far_exceeds(210, 100)
    (True, False, False)
    """
    return count - factor * usual > DEVIATIONS * sqrt(count + factor**2 * usual)


def _surge(verb: str, new: Bools, old: Bools, least: float, allowed: float = 0) -> str | None:
    count, usual = int(new.sum()), max(int(old.sum()), allowed * len(new))
    if count - usual < least * len(new) or not far_exceeds(count, usual):
        return None
    return f"it {verb} {count:,} of {len(new):,} payments, against {old.sum():,} for the model before it"


def _collapse(new: Bools, old: Bools, usual: float) -> str | None:
    """`usual` is the champion's share in training: to decline less than one that surges is no fault."""
    if not far_exceeds(min(old.sum(), usual * len(old)), new.sum(), COLLAPSE):
        return None
    return f"it declines only {new.sum():,} of {len(new):,} payments, against {old.sum():,} for the champion"


def _recent_rows(ledger: Ledger, *contracts: Contract) -> list[pa.Table]:
    """The same payments, with the inputs of each contract. None predates a feature that is sent now."""
    if not ledger.exists:
        return [input_columns(contract).empty_table() for contract in contracts]
    with ledger.held():
        entries = ledger.latest_entries(SAMPLE_ROWS)
        tables = [inputs_of(ledger, entries, contract) for contract in contracts]
        gaps = [rows for table in tables for rows in feature_gaps(ledger, table).values()]
    return [table.filter(~in_any(gaps, len(table))) for table in tables]


def _mismatches(candidate: Contract, champion: Contract, rows: pa.Table) -> list[str]:
    found = []
    if candidate.currency and champion.currency and candidate.currency != champion.currency:
        found.append(f"its amounts are in {candidate.currency}, and the champion's in {champion.currency}")
    lacking = unrecorded(candidate, champion, rows)
    # Without traffic nothing shows what is sent, and a few new features are an ordinary renewal.
    is_foreign = 2 * sum(name.startswith("features.") for name in lacking) > len(candidate.schema.names)
    if lacking and (len(rows) or is_foreign):
        names = ", ".join(name.partition(".")[2] for name in lacking[:5]) + ", …" * (len(lacking) > 5)
        found.append(f"it needs inputs that the champion does not get, so it cannot be tried: {names}")
    return found
