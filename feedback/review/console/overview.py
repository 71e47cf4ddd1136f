"""The state of the whole system, from the database, the registry and the survey of the ledger."""

from itertools import pairwise

import pandas as pd

from ....clock import DAY, HOUR
from ....stream.codecs.outputs import ALL_ROUTES
from ...federation.bank import BY as FEDERATION
from .. import queue
from ..db.database import Turn
from ..evidence.explanation import CaseExplainer
from . import overview_views as views
from . import wording
from .model_history import events_of

MOST_EVENTS = 10


def overview(turn: Turn, explainer: CaseExplainer) -> views.Overview:
    backlog, record = queue.backlog(turn), explainer.registry.read()
    ends = list(map(wording.duration, queue.AGES))
    ages = [f"under {ends[0]}", *map(" to ".join, pairwise(ends)), f"over {ends[-1]}"]
    latest = events_of(record)
    rounds = {event.number: event for event in latest if event.by == FEDERATION and not event.login}
    models = [event for event in latest if event.number not in rounds or event.kind == "promoted"]
    figures: dict[str, object] = {
        "backlog": vars(backlog)
        | {"open_cases": sum(backlog.by_age), "by_age": dict(zip(ages, backlog.by_age, strict=True))},
        "champion": record.champion,
        "models": models[:MOST_EVENTS],
        "federation_rounds": list(rounds.values())[:MOST_EVENTS],
    }
    if survey := explainer.survey:
        figures |= _traffic(survey.hourly_routes) | {
            "as_of": survey.snapshot.at,
            "estimates": survey.status.estimates,
            "money": survey.money,
            "label_delay": survey.status.latency,
            "drift": survey.drift,
        }
    return views.Overview.model_validate(figures)


def _traffic(hourly: pd.DataFrame) -> dict[str, object]:
    if hourly.empty:
        return {}
    name, step = ("hour", HOUR) if hourly.hour.max() - hourly.hour.min() < 2 * DAY else ("day", DAY)
    starts = hourly.hour - hourly.hour % step
    counts = hourly.assign(start=starts).pivot_table("decisions", "start", "route", "sum", fill_value=0)
    counts = counts.reindex(
        range(starts.min(), starts.max() + 1, step), columns=list(ALL_ROUTES), fill_value=0
    )
    return {"traffic_by": name, "traffic": counts.reset_index(names="start").to_dict("records")}
