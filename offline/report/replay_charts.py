"""Charts of replays over time, one line for each scenario."""

from collections.abc import Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ..replay.results import Results
from .figures import (
    AMBER,
    BLUE,
    GREEN,
    GREY,
    INK,
    PINK,
    RED,
    SKY,
    chart,
    legend_above,
    panels,
    percent_ticks,
    say,
)

COLOURS = (BLUE, RED, GREEN, AMBER, PINK, SKY, GREY, INK)
# Where ticks are years, months, days, hours, minutes or seconds apart.
TICKS = ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]
ROUND_TICKS = ["%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"]

Scenarios = Sequence[Results]


@chart("Money lost and saved, added up over time")
def money(figure: Figure, scenarios: Scenarios) -> None:
    titles = {
        "cost": "Cost by action",
        "cost_if_held": "If reviewed payments can be held",
        "saved": "Saved by action",
    }
    by_action, if_held, saved = _draw(figure, scenarios, **titles)
    for axes in (by_action, if_held, saved):
        axes.yaxis.set_major_formatter("{x:,.0f}")
    top = max(by_action.get_ylim()[1], if_held.get_ylim()[1])
    for axes in (by_action, if_held):
        axes.set_ylim(0, top)


@chart("The share reviewed, the queue's length and the waiting time")
def queue(figure: Figure, scenarios: Scenarios) -> None:
    titles = {
        "review_rate": "Sent to review",
        "queue": "Most cases open",
        "wait": "Mean minutes to a verdict",
    }
    _draw(figure, scenarios, **titles)[0].yaxis.set_major_formatter(percent_ticks())


@chart("Average precision and drift over time, with the changes of model")
def detection(figure: Figure, scenarios: Scenarios) -> None:
    for axes in _draw(figure, scenarios, average_precision="Average precision", drift="Drift of the scores"):
        for results, colour in zip(scenarios, cycle(COLOURS)):
            for event in results.replay.retrainings:
                if event.kind == "promoted" and event.snapshot and axes.axison:
                    when = np.datetime64(event.snapshot.at, "ms")
                    axes.axvline(when, color=colour, linestyle=":", linewidth=1)  # type: ignore[arg-type]


@chart("Frauds that have happened, and those known, over time")
def labels(figure: Figure, scenarios: Scenarios) -> None:
    (axes,), timeline = _draw(figure, scenarios, frauds_known="Frauds known so far"), scenarios[0].timeline
    axes.plot(_dates(scenarios[0]), timeline.frauds, color=GREY, linestyle=":", label="all frauds so far")
    axes.set_ylim(0, 1.05 * timeline.frauds.max() + 1)
    figure.legends.clear()
    legend_above(figure)


def _draw(figure: Figure, scenarios: Scenarios, **titles: str) -> list[Axes]:
    """One panel for each column of the timelines."""
    all_axes = panels(figure, len(titles), share_y=False)
    for axes, (column, title) in zip(all_axes, titles.items(), strict=True):
        axes.set_title(title)
        if all(results.timeline[column].isna().all() for results in scenarios):
            say(axes, "Too few payments to measure")
            continue
        for results, colour in zip(scenarios, cycle(COLOURS)):
            name = results.replay.scenario.name
            axes.plot(
                _dates(results),
                results.timeline[column],
                ".-",
                color=colour,
                label=name,
                linewidth=1.3,
                markersize=3,
            )
        locator = AutoDateLocator(minticks=3, maxticks=7)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_locator(locator)
        dates = ConciseDateFormatter(locator, formats=TICKS, zero_formats=ROUND_TICKS, show_offset=False)  # type: ignore[no-untyped-call]
        axes.xaxis.set_major_formatter(dates)
        low, high = axes.get_ylim()
        axes.set_ylim(min(low, 0), high + 0.05 * abs(high))
    legend_above(figure)
    return all_axes


def _dates(results: Results) -> NDArray[np.datetime64]:
    return results.timeline.index.to_numpy().astype("datetime64[ms]")
