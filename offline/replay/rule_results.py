"""What each rule and list hit in a replay, and what it changed against the policy's own actions."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Floats, Ints
from ...models.policy.actions import ACTION_NAMES, Action
from .run import Replay


@dataclass(frozen=True, kw_only=True)
class RuleResult:
    """One rule's figures. Money counts only on the payments that it decided, so a shadow rule has none."""

    name: str
    then: str
    mode: str
    hits: int
    frauds: int
    """Among the hits."""
    decided: int
    changed: int
    """Those of them on which the policy would have taken another action."""
    earned: float
    """The losses that the policy's actions would have brought, and it prevented."""
    cost: float
    """The losses that it added."""


def rule_results(replay: Replay) -> list[RuleResult]:
    rows, decisions = replay.period.rows, replay.decisions
    taken = pc.index_in(decisions["action"], pa.array(ACTION_NAMES)).to_numpy()
    gains = _losses(replay, replay.policy_actions) - _losses(replay, taken)
    hits = decisions["rule_hits"].combine_chunks()
    hit_rows, hit_names = pc.list_parent_indices(hits).to_numpy(), hits.flatten()
    results = []
    for rule in replay.rules.in_order:
        hit = hit_rows[pc.equal(hit_names, rule.name).to_numpy(zero_copy_only=False)]
        decided = pc.equal(decisions["rule"], rule.name).fill_null(False).to_numpy()
        results.append(
            RuleResult(
                name=rule.name,
                then=rule.then,
                mode=rule.mode,
                hits=len(hit),
                frauds=int((rows.labels[hit] == 1).sum()),
                decided=int(decided.sum()),
                changed=int((taken != replay.policy_actions)[decided].sum()),
                earned=float(gains[decided].clip(min=0).sum()),
                cost=float((-gains[decided]).clip(min=0).sum()),
            )
        )
    return results


def _losses(replay: Replay, actions: Ints) -> Floats:
    """Of each payment under these actions; nothing where the truth is not known."""
    rows, challenged = replay.period.rows, actions == Action.CHALLENGE
    stopped = (actions == Action.DECLINE) | (challenged & replay.outcomes.would_fail[replay.period.start :])
    lost = replay.scenario.plan.policy.loss(rows.labels == 1, rows.transactions.amounts, stopped, challenged)
    return np.where(np.isnan(rows.labels), 0, lost)
