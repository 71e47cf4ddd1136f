"""The report of `dubio federation simulate`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...models.metrics.formats import decimal, whole
from .figures import BLUE, GREY, chart
from .page import write_page
from .table import Table

Summary = Mapping[str, Any]

WAYS = "alone", "federated", "ungated", "pooled"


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
            str(one.get("own_members", "")),
            {True: "promoted", False: "kept own", None: ""}[one.get("promoted")],
        )
        for one in (*banks, {**summary, **total})
    ]
    header = ("Bank", "Rows", "Frauds", *map(str.capitalize, WAYS), "Own", "Gate")
    return Table("Average precision on the test rows", header, rows, marked=len(banks))


@chart("Average precision of the shared model on the validation rows, by round", height=3.8)
def _by_round(figure: Figure, summary: Summary) -> None:
    axes, rounds = figure.subplots(), summary["rounds"]
    numbers, precisions = ([one[key] for one in rounds] for key in ("round", "validation_average_precision"))
    axes.plot(numbers, precisions, "o-", color=BLUE)
    axes.axvline(summary["chosen_round"], color=GREY, linestyle=":", linewidth=1)
    axes.set(xlabel="round", ylabel="average precision")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
