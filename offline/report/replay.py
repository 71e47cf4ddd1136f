"""The report of `dubio replay`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...models.metrics.formats import decimal, percent, whole
from ..replay.results import Results
from . import replay_charts
from .page import write_page
from .table import Table

Summary = Mapping[str, Any]

_MEASURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cost": ("Cost", whole),
    "lost_to_fraud": ("… of missed fraud", whole),
    "lost_to_false_declines": ("… of false declines", whole),
    "saved": ("Saved against approving all", whole),
    "average_precision": ("Average precision", decimal),
    "review_rate": ("Sent to review", percent),
    "mean_wait_minutes": ("Mean minutes to a verdict", partial(decimal, places=0)),
    "missed_deadlines": ("Cases left to their deadline", whole),
    "promotions": ("New models", whole),
}


def write_report(scenarios: Sequence[Results], folder: Path, *, title: str, facts: Mapping[str, str]) -> Path:
    summaries = [results.summary() for results in scenarios]
    charts = (replay_charts.money, replay_charts.queue, replay_charts.detection, replay_charts.labels)
    return write_page(
        "replay.html",
        folder / "report.html",
        title=title,
        facts=facts,
        best=min(summaries, key=lambda summary: summary["cost"]),
        summaries=summaries,
        costs=scenarios[0].replay.scenario.plan.policy.costs,
        tables={"comparison": comparison(summaries), "beliefs": _beliefs(summaries)},
        charts={draw.__name__: draw(scenarios) for draw in charts},
    )


def comparison(summaries: Sequence[Summary]) -> Table:
    rows = [
        (name, *(spell(summary[key]) for summary in summaries)) for key, (name, spell) in _MEASURES.items()
    ]
    return Table("Outcome", ("", *(summary["name"] for summary in summaries)), rows)


def _beliefs(summaries: Sequence[Summary]) -> Table:
    def row(summary: Summary) -> tuple[str, ...]:
        believed, chargebacks = summary["estimates"], summary["latency"].get("chargeback", {})
        pairs = (
            f"{percent(believed[key])} ({percent(summary[key])})"
            for key in ("fraud_rate", "precision", "recall")
        )
        return (
            summary["name"],
            percent(believed["naive_fraud_rate"]),
            *pairs,
            decimal(chargebacks.get("median"), 1),
        )

    header = (
        "Scenario",
        "Naive fraud rate",
        "Fraud rate",
        "Precision",
        "Recall",
        "Median days to a chargeback",
    )
    return Table("What Dubio believed at the end", header, [row(summary) for summary in summaries])
