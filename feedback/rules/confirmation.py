"""When a rule may do harm, so that a person must confirm before it goes live.

A good rule is written during an attack, and most of its hits are then the attack's payments, which have no
label yet. So those do not count against it if labels vouch for them, and if it hit little before the attack.
"""

from ...models.policy.actions import Then
from .tally import Tally

MUCH = {"decline": 0.002, "challenge": 0.01, "review": 0.01, "approve": 0.001}
"""The share of all payments whose decision a rule may change for the worse without a question."""
FEWEST = 10
"""Fewer payments are never much."""
VOUCHING_FRAUDS, VOUCHED_FOR = 5, 50
"""It takes so many labelled frauds to vouch for unlabelled hits, and each vouches for so many."""
BROAD_APPROVAL = 0.1


def concerns(
    then: Then, *, payments: int, hits: int, added: Tally, older_payments: int, older_added: Tally
) -> list[str]:
    """Sentences, or none. `added` are the decisions that change; `older` is the first half of the period."""

    def is_much(count: float, among: int = payments) -> bool:
        return count >= max(FEWEST, MUCH[then] * among)

    def counted(count: float, among: int = payments) -> str:
        return f"{count:,.0f} of {among:,} payments ({count / among:.2%})"

    if then == "approve":
        found = []
        if added.labelled_frauds:
            found.append(f"It would let about {added.frauds:,.0f} more frauds through.")
        if is_much(added.unknown):
            found.append(
                f"It would approve {counted(added.unknown)} that are now stopped, and may be frauds."
            )
        if hits >= max(FEWEST, BROAD_APPROVAL * payments):
            found.append(f"It would approve {counted(hits)}, whatever the model and other rules say of them.")
        return found

    if is_much(added.genuine):
        return [f"It would {then} about {counted(added.genuine)} that are genuine."]
    if is_much(usual := older_added.genuine + older_added.unknown, older_payments):
        return [
            f"It hits ordinary traffic: in the first half of the period it would {then} "
            f"{counted(usual, older_payments)} that are not known to be frauds."
        ]
    frauds = added.labelled_frauds
    is_vouched = frauds >= max(VOUCHING_FRAUDS, added.labelled_genuine, added.unknown / VOUCHED_FOR)
    if is_much(added.unknown) and not is_vouched:
        return [
            f"It would {then} {counted(added.unknown)} of which little is known. Have some reviewed first."
        ]
    return []
