"""The report of `dubio replay`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...models.metrics.formats import decimal, percent, whole
from ..costing import describe
from ..replay.results import Results
from . import losses, replay_charts
from .page import write_page
from .table import Table

Summary = Mapping[str, Any]

_MEASURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "review_rate": ("Sent to review", percent),
    "mean_wait_minutes": ("Mean minutes to a verdict", partial(decimal, places=0)),
    "missed_deadlines": ("Cases left to their deadline", whole),
    "average_precision": ("Average precision", decimal),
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
        best=min(summaries, key=lambda summary: (summary["cost"], summary["if_held"]["cost"])),
        summaries=summaries,
        costs=scenarios[0].replay.scenario.plan.policy.costs,
        tables=_outcomes(scenarios, summaries) | {"beliefs": _beliefs(summaries)},
        charts={draw.__name__: draw(scenarios) for draw in charts},
    )


def tables(scenarios: Sequence[Results]) -> list[Table]:
    """The report's first tables, to print one after the other."""
    return list(_outcomes(scenarios, [results.summary() for results in scenarios]).values())


def policies(scenarios: Sequence[Results]) -> str:
    return " or ".join(dict.fromkeys(describe(results.costing.policy) for results in scenarios))


def _outcomes(scenarios: Sequence[Results], summaries: Sequence[Summary]) -> dict[str, Table]:
    def table(title: str, columns: Sequence[Mapping[str, str]], marked: int | None = None) -> Table:
        rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
        return Table(title, ("", *(summary["name"] for summary in summaries)), rows, marked)

    costings = [results.costing for results in scenarios]
    measures = [{name: spell(its[key]) for key, (name, spell) in _MEASURES.items()} for its in summaries]
    return {
        "by_action": table(losses.BY_ACTION, [losses.spell(each.by_action) for each in costings], marked=0),
        "if_held": table(losses.IF_HELD, [losses.spell(each.if_held) for each in costings]),
        "work": table("Reviews and models", measures),
    }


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
