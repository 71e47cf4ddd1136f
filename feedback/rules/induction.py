"""Rule induction: a beam search for the few clauses that hit most cases and almost no other payment."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ...arrays import Bools, Floats
from .clauses import COPIES, LEAST_COVER, Clause

LONGEST, BEAM, MOST_CLAUSES = 3, 40, 400
MOST_HIT = 0.001
"""The share of ordinary payments that a rule may hit."""
COST_OF_MOST = 0.2
"""Hitting that share is as bad as missing this share of the cases."""
FEWEST_COVERED = 4
CUTS = np.array([0.5, 0.75, 0.9, 1])
"""The attack may have begun before its first case. So a rule is judged by the best of these first parts."""

Bits = NDArray[np.uint64]


def best_rule(candidates: Iterable[Clause], cases: int, rows: int) -> list[Clause]:
    """For so many cases and ordinary payments. No clause, if no rule is good enough."""
    clauses = [
        one._replace(cases=_packed(one.cases), others=_packed(one.others))
        for one in candidates
        if one.cases.mean() >= LEAST_COVER
    ]
    if not clauses:
        return []
    own, others = np.array([one.cases for one in clauses]), np.array([one.others for one in clauses])
    ends = np.ceil(CUTS * others.shape[1]).astype(int)

    def measured(of_cases: Bits, of_others: Bits) -> tuple[Floats, Floats]:
        """For each rule, the shares of the cases and of the ordinary payments that it hits."""
        hits = np.bitwise_count(of_others).cumsum(1, np.int32)[:, ends - 1]
        return np.bitwise_count(of_cases).sum(1) / (cases * COPIES), (
            (hits + 0.5) / (ends * 64).clip(max=rows)
        ).min(1)

    kept = np.argsort(-_promise(*measured(own, others)), stable=True)[:MOST_CLAUSES]
    clauses, own, others = [clauses[at] for at in kept], own[kept], others[kept]
    costs, columns = np.array([one.cost for one in clauses]), np.array([one.column for one in clauses])
    best, best_score, beam = tuple[int, ...](), -np.inf, [tuple[int, ...]()]
    for _ in range(LONGEST):
        longer: dict[tuple[int, ...], float] = {}
        for rule in beam:
            chosen = list(rule)
            covered, hit = measured(*(bits & np.bitwise_and.reduce(bits[chosen]) for bits in (own, others)))
            cost = costs + costs[chosen].sum()
            fit = (covered >= max(LEAST_COVER, FEWEST_COVERED / cases)) & ~np.isin(columns, columns[chosen])
            scores = np.where(
                fit & (hit <= MOST_HIT), covered - cost - COST_OF_MOST * hit / MOST_HIT, -np.inf
            )
            if scores.max() > best_score:
                best, best_score = (*rule, int(scores.argmax())), scores.max()
            promise = _promise(covered, hit) - cost
            longer |= {tuple(sorted((*rule, at))): promise[at] for at in np.flatnonzero(fit).tolist()}
        beam = _varied(sorted(longer, key=longer.__getitem__, reverse=True), columns.tolist())
    return [clauses[at] for at in best]


def _promise(covered: Floats, hit: Floats) -> Floats:
    """Of a rule that more clauses may follow: halving its hits is worth a few of the cases."""
    promise: Floats = covered - 0.06 * np.log(hit + MOST_HIT / 4)
    return promise


def _varied(rules: list[tuple[int, ...]], columns: list[str]) -> list[tuple[int, ...]]:
    """The first ones, but only a few on the same columns, which differ in their thresholds alone."""
    alike: dict[frozenset[str], int] = {}
    beam = []
    for rule in rules:
        key = frozenset(columns[at] for at in rule)
        alike[key] = alike.get(key, 0) + 1
        beam += [rule] * (alike[key] <= 6)
    return beam[:BEAM]


def _packed(holds: Bools) -> Bits:
    return np.packbits(np.pad(holds, (0, -len(holds) % 64))).view(np.uint64)
