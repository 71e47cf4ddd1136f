"""Runs the speed benchmarks, and writes their tables and their plot for docs/reference/performance.md."""

import json
import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter

from benchmarks import backtest, cascade, endurance, garbage, latency, one_payment, rules, serving, throughput
from benchmarks.reference_sets import parser
from benchmarks.tables import markdown, print_tables

PARTS = {
    "agreement": cascade.measure_agreement,
    "speed": cascade.measure_speed,
    "one-payment": one_payment.measure,
    "serving": serving.measure,
    "throughput": throughput.measure,
    "rules": rules.measure,
    "latency": latency.measure,
    "endurance": endurance.measure,
    "ids": endurance.measure_ids,
    "garbage": garbage.measure,
    "backtest": backtest.measure,
}
PAGE, PLOT = Path("docs/reference/performance.md"), Path("docs/reference/latency.png")
RESULTS = Path("build/performance")


def compact(table):
    """Without padding, like the other tables of the manual."""
    return re.sub(r" *\| *", "|", table).replace("---", "-")


def fill(tables):
    """Each table replaces the one under the comment with its name."""

    def replaced(found):
        return f"{found[1]}{compact(markdown(tables[found[2]]))}\n" if found[2] in tables else found[0]

    PAGE.write_text(re.sub(r"(<!-- (.+) -->\n)(?:\|.*\n)*", replaced, PAGE.read_text("utf-8")), "utf-8")


def plot(curves):
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log", xlabel="events a second", ylabel="milliseconds")
    for column, label, colour, style in (
        ("p99", "Dubio, p99", "C0", "o-"),
        ("Dubio, median", "Dubio, median", "C0", "--"),
        ("its p99", "copying loop, p99", "C7", "o-"),
        ("copying loop, median", "copying loop, median", "C7", "--"),
    ):
        points = [(row["events/s"], row[column]) for row in curves if row[column]]
        axes.plot(*zip(*points, strict=True), style, color=colour, label=label, markersize=4)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    axes.set_title("From produce to a read_committed reader")
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    figure.savefig(PLOT, dpi=120)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    options = arguments.parse_args()
    RESULTS.mkdir(parents=True, exist_ok=True)
    for part in options.parts:
        tables = PARTS[part](options)
        (RESULTS / f"{part}.json").write_text(json.dumps(tables))
        print_tables(tables)
        fill(tables)
        if part == "latency":
            plot(tables["latency curves"])


if __name__ == "__main__":
    main()
