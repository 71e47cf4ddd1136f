"""The report of `dubio federation simulate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...models.metrics.formats import decimal, whole
from .figures import AMBER, BLUE, GREEN, GREY, SKY, chart, legend_above
from .page import write_page
from .table import Table

Summary = Mapping[str, Any]

WAYS = {"alone": AMBER, "federated": BLUE, "pooled": GREEN}


def write_report(summary: Summary, folder: Path, *, title: str, facts: Mapping[str, str]) -> Path:
    values = {"summary": summary, "banks": comparison(summary), "by_round": _by_round(summary)}
    return write_page("federation.html", folder / "report.html", title=title, facts=facts, **values)


def comparison(summary: Summary) -> Table:
    banks = summary["banks"]
    total = {"name": "all"} | {count: sum(bank[count] for bank in banks) for count in ("rows", "frauds")}
    rows = [
        (
            one["name"],
            whole(one["rows"]),
            whole(one["frauds"]),
            *(decimal(one[way]["average_precision"]) for way in WAYS),
        )
        for one in (*banks, {**summary, **total})
    ]
    header = ("Bank", "Training rows", "Frauds", *map(str.capitalize, WAYS))
    return Table("Average precision on the test rows", header, rows, marked=len(banks))


@chart("Average precision by round, against each bank alone and all rows pooled", height=3.8)
def _by_round(figure: Figure, summary: Summary) -> None:
    axes, rounds = figure.subplots(), summary["rounds"]
    numbers = [played["round"] for played in rounds]
    for key, rows, colour in (
        ("average_precision", "test", SKY),
        ("validation_average_precision", "validation", GREY),
    ):
        axes.plot(
            numbers, [played[key] for played in rounds], "o-", color=colour, label=f"shared model, {rows}"
        )
    for way, colour in WAYS.items():
        if (precision := summary[way]["average_precision"]) is not None:
            axes.axhline(precision, color=colour, linestyle="--", label=f"{way}, test")
    axes.axvline(summary["chosen_round"], color=GREY, linestyle=":", linewidth=1)
    axes.set(xlabel="round", ylabel="average precision")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_above(figure)
