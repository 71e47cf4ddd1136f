"""The report of `dubio replay`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...models.metrics.formats import decimal, percent, whole
from ...stream.rules.definitions import FRAUD_CARDS
from ..costing import assumptions, describe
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
_DRAWS = "Who passes is drawn at random, whatever the amount, and nobody tries again."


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
    def table(
        title: str, columns: Sequence[Mapping[str, str]], marked: int | None = None, note: str | None = None
    ) -> Table:
        rows = [(name, *(column[name] for column in columns)) for name in columns[0]]
        return Table(title, ("", *(summary["name"] for summary in summaries)), rows, marked, note)

    costings = [results.costing for results in scenarios]
    measures = [{name: spell(its[key]) for key, (name, spell) in _MEASURES.items()} for its in summaries]
    by_action = [losses.spell(each.by_action, each.challenges) for each in costings]
    step_up = costings[0].policy.step_up
    return {
        "by_action": table(
            losses.BY_ACTION, by_action, 0, f"{assumptions(step_up)} {_DRAWS}" if step_up else None
        ),
        "if_held": table(losses.IF_HELD, [losses.spell(each.if_held, each.challenges) for each in costings]),
        "work": table("Reviews and models", measures),
    } | ({"rules": _rules(summaries)} if any(summary["rules"] for summary in summaries) else {})


def _rules(summaries: Sequence[Summary]) -> Table:
    def name(rule: Summary, summary: Summary) -> str:
        shadow, scenario = (
            " (shadow)" * (rule["mode"] == "shadow"),
            f", {summary['name']}" * (len(summaries) > 1),
        )
        return f"{rule['name']}{shadow}{scenario}"

    keys = "hits", "frauds", "decided", "changed", "earned", "cost"
    rows = [
        (name(rule, summary), *(whole(rule[key]) for key in keys))
        for summary in summaries
        for rule in summary["rules"]
    ]
    note = "Earned and cost are against the policy's own actions on the payments that the rule decided."
    if any(rule["name"] == FRAUD_CARDS.name for summary in summaries for rule in summary["rules"]):
        note += " A blocked card goes on paying as in the history, and is never replaced or lifted."
    return Table("Rules and lists", ("", *map(str.capitalize, keys)), rows, note=note)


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
