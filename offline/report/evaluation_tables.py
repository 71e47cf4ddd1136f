"""The tables of an evaluation report."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from ...models.metrics.formats import decimal, percent, whole
from ...models.metrics.tradeoff import Routing
from ..assessment import FALSE_POSITIVE_RATES, recall_key
from ..costing import assumptions, describe
from ..evaluation import Evaluation
from . import losses
from .table import Table

_MEASURES: dict[str, tuple[str, Callable[[float | None], str]]] = {
    "average_precision": ("Average precision", decimal),
    "roc_auc": ("ROC AUC", decimal),
    "precision": ("Precision", percent),
    "recall": ("Recall", percent),
    "f1": ("F1", decimal),
    **{recall_key(r): (f"Recall at {r * 100:g}% false positives", percent) for r in FALSE_POSITIVE_RATES},
    "card_precision": ("Card precision, top {top_cards}", percent),
    "review_rate": ("Sent to review, for any reason", percent),
    "uacc": ("UAcc: unsure just when wrong", percent),
    "usen": ("USen: errors doubted", percent),
    "uspe": ("USpe: right answers trusted", percent),
    "upre": ("UPre: doubts that were errors", percent),
    "ece": ("Calibration error (ECE)", partial(decimal, places=4)),
}
_FIRST_OF_UNCERTAINTY = list(_MEASURES).index("review_rate")
_COMPARED = {
    "average_precision": "AP",
    "roc_auc": "ROC AUC",
    "f1": "F1",
    "ece": "ECE",
    "uacc": "UAcc",
    "usen": "USen",
    "uspe": "USpe",
    "upre": "UPre",
}


class Reading(NamedTuple):
    """One metric, formatted for display with its confidence interval."""

    name: str
    value: str
    interval: str


def readings(evaluation: Evaluation) -> dict[str, Reading]:
    def read(key: str) -> Reading:
        (name, spell), span = _MEASURES[key], evaluation.intervals.get(key)
        interval = f"{spell(span.low)} to {spell(span.high)}" if span else ""
        return Reading(name.format(top_cards=evaluation.top_cards), spell(evaluation.measures[key]), interval)

    return {key: read(key) for key in _MEASURES}


def outcome(evaluation: Evaluation) -> Table:
    costing = evaluation.costing
    by_action, if_held = (
        losses.spell(one, costing.challenges) for one in (costing.by_action, costing.if_held)
    )
    return Table(
        f"Outcome of the policy {describe(costing.policy)}",
        ("", losses.BY_ACTION, losses.IF_HELD),
        [(name, by_action[name], if_held[name]) for name in by_action],
        marked=0,
        note=assumptions(costing.policy.step_up) if costing.policy.step_up else None,
    )


def detection(evaluation: Evaluation) -> Table:
    rows = list(readings(evaluation).values())[:_FIRST_OF_UNCERTAINTY]
    return Table("Detection", ("Measure", "Value", "95% interval"), rows)


def uncertainty(evaluation: Evaluation) -> Table:
    rows = list(readings(evaluation).values())[_FIRST_OF_UNCERTAINTY:]
    return Table(f"Uncertainty at {evaluation.threshold:g} bits", ("Measure", "Value", "95% interval"), rows)


def methods(evaluation: Evaluation) -> Table:
    measured = {name: method.measures() for name, method in evaluation.methods.items()}
    rows = [(name, *(_MEASURES[key][1](its[key]) for key in _COMPARED)) for name, its in measured.items()]
    return Table("Methods", ("Method", *_COMPARED.values()), rows)


def bands(evaluation: Evaluation) -> Table:
    rows = [
        (f"{band.low:g} to {band.high:g}", whole(band.rows), percent(band.predicted), percent(band.observed))
        for band in evaluation.bands
    ]
    header = ("Probability", "Payments", "Predicted fraud", "Observed fraud")
    return Table("Fraud by probability band", header, rows)


def reasons(evaluation: Evaluation) -> Table:
    rows = [
        (name, whole(reason.rows), percent(reason.share), whole(reason.reviewed), whole(reason.frauds))
        for name, reason in evaluation.reasons.items()
    ]
    return Table("Reasons given", ("Reason", "Payments", "Share", "Reviewed", "Frauds"), rows)


def trade_off(evaluation: Evaluation) -> Table:
    def row(name: str, routing: Routing) -> tuple[str, ...]:
        errors = (routing.missed_fraud, routing.false_declines)
        figures = (whole(figure) for portion in errors for figure in (portion.count, portion.amount))
        return name, whole(routing.reviewed.count), percent(routing.reviewed.share), *figures

    rows = [row(f"{t:g} bits" if t < 1 else "no review", each) for t, each in evaluation.trade_off.items()]
    return Table(
        "Reviews against errors, if reviewed payments can be held",
        (
            "Entropy above",
            "Reviews",
            "Share",
            "Missed frauds",
            "Missed amount",
            "False declines",
            "Declined amount",
        ),
        [*rows, row("as decided", evaluation.routing)],
        marked=len(rows),
    )
