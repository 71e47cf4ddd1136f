"""Charts of detection: precision and recall, ROC, and errors against the review rate."""

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

from ..assessment import Assessment
from ..evaluation import Evaluation
from .figures import BLUE, GREY, INK, RED, WIDTH, chart, legend_above, panels, percent_ticks, say

_NEEDS_BOTH = "Needs both fraud and genuine payments"


@chart("Precision against recall", width=WIDTH / 2)
def precision_recall(figure: Figure, model: Assessment) -> None:
    axes, curve = figure.subplots(), model.ranking.curve()
    if not curve.has_both_classes:
        say(axes, _NEEDS_BOTH)
        return
    axes.plot(curve.frauds / curve.frauds[-1], curve.precision, color=BLUE, drawstyle="steps-pre")
    axes.axhline(curve.precision[-1], color=GREY, linestyle=":", linewidth=1, label="guessing")
    measures = model.measures()
    if (recall := measures["recall"]) is not None and (precision := measures["precision"]) is not None:
        axes.plot(recall, precision, "o", color=INK, markersize=6, label="flag above probability 0.5")
    axes.set(xlim=(0, 1.01), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
    axes.xaxis.set_major_formatter(percent_ticks())
    axes.yaxis.set_major_formatter(percent_ticks())
    legend_above(figure)


@chart("Recall against the false-positive rate", width=WIDTH / 2)
def roc(figure: Figure, model: Assessment) -> None:
    axes, curve = figure.subplots(), model.ranking.curve()
    if not curve.has_both_classes:
        say(axes, _NEEDS_BOTH)
        return
    rates = np.geomspace(1e-4, 1, 400)
    recalls = np.interp(rates, curve.genuine / curve.genuine[-1], curve.frauds / curve.frauds[-1])
    axes.plot(rates, recalls, color=BLUE)
    axes.plot(rates, rates, color=GREY, linestyle=":", linewidth=1, label="guessing")
    axes.set(xscale="log", xlim=(1e-4, 1), ylim=(0, 1.02), xlabel="False-positive rate", ylabel="Recall")
    axes.xaxis.set_minor_locator(NullLocator())
    axes.xaxis.set_major_formatter(percent_ticks())
    axes.yaxis.set_major_formatter(percent_ticks())
    legend_above(figure)


@chart("Missed fraud and false declines against the share of payments reviewed")
def trade_off(figure: Figure, evaluation: Evaluation) -> None:
    routings = evaluation.trade_off.values()
    reviewed = np.array([routing.reviewed.share for routing in routings], dtype=float)
    chosen = evaluation.trade_off[evaluation.threshold].reviewed.share
    errors = {
        "Missed fraud, of all fraud": [routing.missed_fraud for routing in routings],
        "False declines, of all genuine payments": [routing.false_declines for routing in routings],
    }
    for axes, (title, portions) in zip(panels(figure, 2, share_y=False), errors.items(), strict=True):
        axes.set_title(title)
        if chosen is None or portions[0].share is None:
            say(axes, "There were no such payments")
            continue
        counts, amounts = np.array([(each.share, each.amount_share) for each in portions], dtype=float).T
        axes.plot(reviewed, counts, "o-", color=BLUE, label="by count", clip_on=False)
        axes.plot(reviewed, amounts, "s--", color=RED, label="by amount", clip_on=False)
        axes.axvline(chosen, color=INK, linestyle=":", linewidth=1, label=f"{evaluation.threshold:g} bits")
        axes.set(xlim=(0, None), ylim=(0, None), xlabel="Payments sent to review")
        axes.xaxis.set_major_formatter(percent_ticks())
        axes.yaxis.set_major_formatter(percent_ticks())
    legend_above(figure)
