"""The report of `dubio evaluate`."""

from collections.abc import Mapping
from pathlib import Path

from rich.console import RenderableType

from ..evaluation import Evaluation
from . import detection_charts, evaluation_tables, uncertainty_charts
from .page import write_page
from .table import Table


def write_report(evaluation: Evaluation, folder: Path, *, title: str, facts: Mapping[str, str]) -> Path:
    """Write report.html into `folder`. `facts` go under the title: which model, which files."""
    methods = evaluation.methods or {"the model": evaluation.model}
    charts = {
        "precision_recall": detection_charts.precision_recall(evaluation.model),
        "roc": detection_charts.roc(evaluation.model),
        "trade_off": detection_charts.trade_off(evaluation),
        "sweep": uncertainty_charts.sweep(methods, evaluation.threshold),
        "histograms": uncertainty_charts.histograms(methods),
        "entropy_densities": uncertainty_charts.entropy_densities(methods),
        "confidence_densities": uncertainty_charts.confidence_densities(methods),
        "reliability": uncertainty_charts.reliability(methods),
    }
    return write_page(
        "evaluation.html",
        folder / "report.html",
        title=title,
        facts=facts,
        evaluation=evaluation,
        readings=evaluation_tables.readings(evaluation),
        tables=_tables(evaluation),
        charts=charts,
    )


def tables(evaluation: Evaluation) -> list[RenderableType]:
    """The report's tables, to print one after the other. They fit 80 columns."""
    return [table for table in _tables(evaluation).values() if table.rows]


def _tables(evaluation: Evaluation) -> dict[str, Table]:
    return {
        "outcome": evaluation_tables.outcome(evaluation),
        "detection": evaluation_tables.detection(evaluation),
        "uncertainty": evaluation_tables.uncertainty(evaluation),
        "methods": evaluation_tables.methods(evaluation),
        "bands": evaluation_tables.bands(evaluation),
        "reasons": evaluation_tables.reasons(evaluation),
        "trade_off": evaluation_tables.trade_off(evaluation),
    }
