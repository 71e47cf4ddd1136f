"""Losses, named and formatted for a report."""

from ...models.metrics.formats import percent, whole
from ..costing import Losses

BY_ACTION = "By action"
IF_HELD = "If reviewed payments can be held"


def spell(losses: Losses) -> dict[str, str]:
    missed, declined = losses.missed_fraud, losses.false_declines
    return {
        "Cost": whole(losses.cost),
        "… of missed fraud": whole(losses.lost_to_fraud),
        "… of false declines": whole(losses.lost_to_false_declines),
        "Saved against approving all": whole(losses.saved),
        "Frauds approved": f"{whole(missed.count)} ({percent(missed.share)})",
        "Genuine payments declined": f"{whole(declined.count)} ({percent(declined.share)})",
    }
