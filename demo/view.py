"""The demo's live view in the terminal, and its final summary."""

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Column, Table
from rich.text import Text

from .totals import Totals

COLOURS = {"approved": "green", "declined": "red", "review": "yellow"}


def live_view(totals: Totals, total: int) -> RenderableType:
    figures = totals.summary()
    pace = (
        "{decided:,} of {total:,} decided   {per_second:,.0f} a second   "
        "latency {latency_p50_ms:.0f} ms, p99 {latency_p99_ms:.0f} ms"
    )
    news = f"{totals.labels:,} labels have come. {totals.news}"
    parts = Group(
        pace.format(total=total, **figures),
        "",
        _routes(totals),
        "",
        _latest(totals),
        "",
        _models(totals),
        Text(news, "cyan"),
    )
    return Panel(parts, title="Dubio", title_align="left", width=80, padding=(0, 1))


def closing_words(totals: Totals) -> str:
    swaps = {1: "The first model served throughout.", 2: "A new model took over."}
    lines = [
        f"{'Before the attack, Dubio decided' if totals.watched else 'Decided'} "
        "{decided:,} transactions: {approved:,} approved, {declined:,} declined, {review:,} sent to "
        "review.",
        "Of {frauds:,} frauds, {frauds_declined:,} were declined and {frauds_reviewed:,} went to an "
        "investigator, {frauds_resembled:,} of those only for resembling a verified fraud.",
        "{labels:,} labels came back. "
        + swaps.get(len(totals.by_model), f"{len(totals.by_model) - 1} new models took over."),
    ]
    if totals.watched:
        lines.append(
            "Another bank knew {watched} well. Of the next {partners_frauds:,} such payments, "
            "{partners_stopped:,} were stopped after the round. The model before it would have stopped "
            "{partners_stopped_before:,}."
        )
    return "\n".join(lines).format(watched=totals.watched, **totals.summary())


def _models(totals: Totals) -> Table:
    counts = (Column(name, justify="right") for name in ("decided", "frauds", "declined or reviewed"))
    table = Table("model", *counts, box=None, pad_edge=False, header_style="dim")
    for version, served in list(totals.by_model.items())[-3:]:
        share = f"{served['stopped'] / served['frauds']:.0%}" if served["frauds"] else ""
        table.add_row(version, f"{served['decided']:,}", f"{served['frauds']:,}", share)
    return table


def _routes(totals: Totals) -> Table:
    counts = (Column(name, justify="right") for name in ("count", "share", "frauds in it"))
    table = Table("route", "", *counts, box=None, pad_edge=False, header_style="dim")
    for route, colour in COLOURS.items():
        count = totals.routes[route]
        share = count / max(totals.routes.total(), 1)
        bar = ProgressBar(1, share, width=32, complete_style=colour, finished_style=colour)
        table.add_row(Text(route, colour), bar, f"{count:,}", f"{share:.1%}", f"{totals.frauds[route]:,}")
    return table


def _latest(totals: Totals) -> Table:
    scores = (Column(name, justify="right") for name in ("p(fraud)", "entropy"))
    name = Column("latest stopped", no_wrap=True, max_width=24)
    table = Table(name, "route", "reason", *scores, box=None, pad_edge=False, header_style="dim")
    for decision in reversed(totals.latest.copy()):
        table.add_row(
            Text(decision.transaction_id),
            Text(decision.route, COLOURS[decision.route]),
            decision.reason,
            f"{decision.fraud_probability:.2f}",
            f"{decision.entropy:.2f} bits",
        )
    return table
