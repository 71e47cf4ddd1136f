"""Losses, named and formatted for a report."""

from ...models.metrics.formats import percent, whole
from ..costing import Challenges, Losses

BY_ACTION = "By action"
IF_HELD = "If reviewed payments can be held"


def spell(losses: Losses, challenges: Challenges | None) -> dict[str, str]:
    missed, declined = losses.missed_fraud, losses.false_declines
    fees = {"… of challenges' fees": whole(challenges.fees)} if challenges else {}
    errors = {
        "Cost": whole(losses.cost),
        "… of missed fraud": whole(losses.lost_to_fraud),
        "… of false declines": whole(losses.lost_to_false_declines),
        **fees,
        "Saved against approving all": whole(losses.saved),
        "Frauds approved": f"{whole(missed.count)} ({percent(missed.share)})",
        "Genuine payments declined": f"{whole(declined.count)} ({percent(declined.share)})",
    }
    if not challenges:
        return errors
    return errors | {
        "Challenged": f"{whole(challenges.count)} ({percent(challenges.share)})",
        "… frauds stopped": whole(challenges.frauds_stopped),
        "… frauds passed, and so approved": whole(challenges.frauds_passed),
        "… customers lost, and so declined": whole(challenges.customers_lost),
    }
