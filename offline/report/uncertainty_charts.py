"""Charts of whether uncertainty and confidence can be trusted, for each method."""

from collections.abc import Callable, Iterator, Mapping
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter1d

from ...arrays import Floats
from ...models.metrics.calibration import confidence
from ...models.metrics.formats import decimal
from ..assessment import Assessment
from .figures import BLUE, INK, RED, SERIES, chart, legend_above, panels, percent_ticks, say

Methods = Mapping[str, Assessment]

_SWEPT = {"uacc": "UAcc", "usen": "USen", "uspe": "USpe", "upre": "UPre"}


@chart("UAcc, USen, USpe and UPre at each entropy threshold", height=2.9)
def sweep(figure: Figure, methods: Methods, threshold: float) -> None:
    for axes, (key, title) in zip(panels(figure, len(_SWEPT), share_y=False), _SWEPT.items(), strict=True):
        for (name, method), colour in zip(methods.items(), cycle(SERIES)):
            values = np.array([matrix.measures()[key] for matrix in method.sweep.values()], dtype=float)
            axes.plot(list(method.sweep), values, "o-", color=colour, label=name, linewidth=1.3, markersize=3)
        axes.set_title(title)
        if all(np.isnan(line.get_ydata()).all() for line in axes.lines):
            say(axes, "Nothing to measure")
            continue
        axes.axvline(threshold, color=INK, linestyle=":", linewidth=1)
        low, high = axes.get_ylim()
        axes.set(xlabel="Threshold (bits)", xlim=(0, 1), ylim=(max(low, -0.01), min(high, 1.01)))
        axes.yaxis.set_major_formatter(percent_ticks())
    legend_above(figure)


@chart("Accuracy against confidence", height=2.8)
def reliability(figure: Figure, methods: Methods) -> None:
    for axes, method in _by_method(figure, methods, "Confidence"):
        filled = [
            (b.low, b.high - b.low, b.predicted, b.observed) for b in method.reliability.bins() if b.rows
        ]
        low, width, predicted, observed = np.array(filled).reshape(-1, 4).T
        middle, width = low + width / 2, width * 0.9
        short = (predicted - observed).clip(min=0)
        axes.bar(middle, observed, width, color=BLUE, label="share right")
        axes.bar(middle, short, width, observed, color=RED, alpha=0.5, label="overconfidence")
        axes.plot([0.5, 1], [0.5, 1], color=INK, linestyle=":", linewidth=1)
        axes.text(0.51, 0.99, f"ECE {decimal(method.reliability.error(), 4)}", va="top")
        axes.set(xlim=(0.5, 1), ylim=(0, 1.02), xticks=[0.5, 0.75, 1])
        axes.yaxis.set_major_formatter(percent_ticks())
    legend_above(figure)


@chart("Histograms of entropy for right and wrong predictions", height=2.7)
def histograms(figure: Figure, methods: Methods) -> None:
    for axes, method in _by_method(figure, methods, "Entropy (bits)"):
        for name, colour, values in _right_and_wrong(method, method.entropy):
            counts, edges = np.histogram(values, bins=10, range=(0, 1))
            axes.stairs(counts / len(values), edges, color=colour, fill=True, alpha=0.6, label=name)
        axes.axvline(method.threshold, color=INK, linestyle=":", linewidth=1)
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xticks=[0, 0.5, 1])
        axes.yaxis.set_major_formatter(percent_ticks())
    legend_above(figure)


@chart("Densities of entropy for right and wrong predictions", height=2.5)
def entropy_densities(figure: Figure, methods: Methods) -> None:
    _densities(figure, methods, "Entropy (bits)", lambda method: method.entropy, low=0)
    legend_above(figure)


@chart("Densities of confidence for right and wrong predictions", height=2.25)
def confidence_densities(figure: Figure, methods: Methods) -> None:
    _densities(figure, methods, "Confidence", lambda method: confidence(method.probability), low=0.5)


def _densities(
    figure: Figure, methods: Methods, quantity: str, read: Callable[[Assessment], Floats], *, low: float
) -> None:
    for axes, method in _by_method(figure, methods, quantity):
        for name, colour, values in _right_and_wrong(method, read(method)):
            # Smoothing a fine histogram takes no longer for more rows; reflection keeps the mass in range.
            heights, edges = np.histogram(values, bins=100, range=(low, 1), density=True)
            middles, density = (edges[:-1] + edges[1:]) / 2, gaussian_filter1d(heights, 4, mode="reflect")
            axes.plot(middles, density.clip(min=1e-3), color=colour, label=name)
        axes.set(xlim=(low, 1), xticks=[low, (low + 1) / 2, 1], yscale="log", ylim=(0.003, 60))
        axes.set_yticks([0.01, 0.1, 1, 10], ["0.01", "0.1", "1", "10"])
        axes.minorticks_off()


def _by_method(figure: Figure, methods: Methods, quantity: str) -> Iterator[tuple[Axes, Assessment]]:
    for axes, (name, method) in zip(panels(figure, len(methods)), methods.items(), strict=True):
        axes.set(title=name, xlabel=quantity)
        axes.xaxis.set_major_formatter("{x:g}")
        yield axes, method


def _right_and_wrong(method: Assessment, values: Floats) -> Iterator[tuple[str, str, Floats]]:
    for name, colour, rows in (("right", BLUE, ~method.wrong), ("wrong", RED, method.wrong)):
        if rows.any():
            yield name, colour, values[rows]
