"""Matplotlib figures in the page's style, as SVG to put inline."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

P = ParamSpec("P")

# Okabe and Ito's colours, which the colour-blind can tell apart.
BLUE, RED, GREEN, AMBER, PINK, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
INK, GREY, RULE = "#1b2430", "#5d6877", "#e3e7ec"
SERIES = (GREY, AMBER, GREEN, BLUE, PINK, SKY, RED)

WIDTH = 10.5
"""The page's text column, in inches. A chart drawn at the width it is shown at has the page's type size."""

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "figure.constrained_layout.wspace": 0.05,
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.labelcolor": GREY,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": GREY,
    "ytick.labelcolor": GREY,
    "legend.frameon": False,
    "lines.linewidth": 1.8,
    "lines.markersize": 4,
}


def chart(
    label: str, *, width: float = WIDTH, height: float = 3.2
) -> Callable[[Callable[Concatenate[Figure, P], None]], Callable[P, Markup]]:
    """Turn a function that draws on a figure into one that returns SVG; screen readers say `label`."""

    def decorate(draw: Callable[Concatenate[Figure, P], None]) -> Callable[P, Markup]:
        @wraps(draw)
        def render(*args: P.args, **kwargs: P.kwargs) -> Markup:
            svg = io.StringIO()
            # A fixed salt makes the ids, and so the page, the same on every run.
            with matplotlib.rc_context(_STYLE | {"svg.hashsalt": label}):
                figure = Figure((width, height), layout="constrained")
                draw(figure, *args, **kwargs)
                figure.savefig(
                    svg, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
                )
            # Our own opening tag leaves the size to the page.
            body = svg.getvalue().partition("<svg")[2].partition(">")[2]
            opening = Markup('<svg role="img" aria-label="{}" viewBox="0 0 {:g} {:g}">')
            return opening.format(label, width * 72, height * 72) + Markup(body)

        return render

    return decorate


def panels(figure: Figure, count: int, *, share_y: bool = True) -> list[Axes]:
    """Axes side by side."""
    return list(figure.subplots(1, count, sharey=share_y, squeeze=False)[0])


def legend_above(figure: Figure) -> None:
    """One legend for all panels, naming each series once, in as few rows as fit."""
    series = {
        label: handle
        for axes in figure.axes
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    for columns in range(len(series), 0, -1):
        legend = figure.legend(series.values(), series, loc="outside upper right", ncols=columns)
        if columns == 1 or legend.get_window_extent().width < figure.bbox.width:
            return
        legend.remove()


def percent_ticks() -> FuncFormatter:
    return FuncFormatter(lambda share, _: f"{share * 100:g}%")


def say(axes: Axes, sentence: str) -> None:
    """Show a sentence in place of a plot that the data cannot give."""
    axes.text(0.5, 0.5, sentence, ha="center", va="center", color=GREY, transform=axes.transAxes)
    axes.set_axis_off()
