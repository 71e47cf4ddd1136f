"""Rendering the Jinja templates. The content security policy allows only their inline style and script."""

import math
from base64 import b64encode
from datetime import datetime
from hashlib import sha256
from importlib.resources import files
from typing import get_args
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from .... import clock
from ....models.metrics import formats
from ....stream.profiles.derivation import PROFILES
from ....stream.redaction.card_numbers import mask
from ....stream.rules.definitions import LONGEST_NOTE as LONGEST_WHY
from ...rules.suggestion import MOST_CASES
from ...updaters.support_set import LONGEST_TYPE
from ..auth.accounts import StaffRole
from ..auth.passwords import LONGEST, SHORTEST
from ..db.database import Database
from ..groups import MOST_GROUPED, PATTERNS
from ..queue import Filters, pulse
from . import wording
from .entities import Match
from .parameters import LONGEST_NOTE
from .timeline import timeline
from .views import Entity, moment

_FILES = sorted(files(__package__).joinpath("templates").iterdir(), key=lambda file: file.name)
_STYLE, _SCRIPT = (
    "".join(file.read_text("utf-8") for file in _FILES if file.name.endswith(kind))
    for kind in (".css", ".js")
)


def _allowed(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


HEADERS = {
    "Content-Security-Policy": (
        f"default-src 'none'; style-src {_allowed(_STYLE)}; script-src {_allowed(_SCRIPT)}; img-src data:; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def page(request: Request, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
    visitor = getattr(request.state, "visitor", None)
    survey = request.app.state.explainer.survey
    degraded = survey.broken_inputs if visitor and survey else []
    content = _templates.get_template(f"{template}.html").render(
        visitor=visitor,
        path=request.url.path,
        is_stalled=bool(visitor) and status < 400 and _is_stalled(request.app.state.database),
        broken_inputs=wording.listed(wording.broken(degraded)),
        profiles_unknown=PROFILES in degraded,
        **values,
    )
    return HTMLResponse(content, status)


def _is_stalled(database: Database) -> bool:
    with database.reading() as turn:
        return pulse(turn).is_stalled


def address_of(thing: Entity | Match, below: str = "") -> str:
    """A value that is masked cannot stand in a link, so one of its payments stands for it."""
    if isinstance(thing, Entity):
        path = f"/entities/{quote(thing.field, safe='')}{below}"
        return link(path, of=thing.entry) if "•" in thing.value else link(path, value=thing.value)
    if thing.entity:
        return address_of(thing.entity)
    return f"/cases/{thing.case_id}" if thing.kind == "case" else f"/payments/{thing.entry}"


def link(path: str, filters: Filters | None = None, **more: object) -> str:
    given = (vars(filters) if filters else {}) | more
    query = urlencode({name: value for name, value in given.items() if value not in (None, "")})
    return f"{path}?{query}" if query else path


def go_to(path: str, filters: Filters | None = None, **more: object) -> RedirectResponse:
    return RedirectResponse(link(path, filters, **more), 303)


def _from_now(time: datetime | int) -> float:
    return moment(time).timestamp() * clock.SECOND - clock.now()


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.globals |= {
    "style": Markup(_STYLE),
    "script": Markup(_SCRIPT),
    "link": link,
    "address_of": address_of,
    "timeline": timeline,
    "PATTERNS": PATTERNS,
    "MOST_GROUPED": MOST_GROUPED,
    "SENTENCES": wording.SENTENCES,
    "IN_THE_LEDGER": wording.IN_THE_LEDGER,
    "REASONS": wording.REASONS,
    "DONE": wording.DONE,
    "ROLES": get_args(StaffRole),
    "LIMITS": {
        "note": LONGEST_NOTE,
        "why": LONGEST_WHY,
        "type": LONGEST_TYPE,
        "suggested_from": MOST_CASES,
        "password": (SHORTEST, LONGEST),
    },
}
_templates.filters |= {
    "percent": formats.percent,
    "whole": formats.whole,
    "decimal": formats.decimal,
    "mask": mask,
    "money": wording.money,
    "caption": wording.feature,
    "paid": wording.paid,
    "odds": lambda log_odds: f"{'×' if log_odds > 0 else '÷'} {math.exp(min(abs(log_odds), 9)):,.1f}",
    "duration": wording.duration,
    "from_now": _from_now,
    "utc": lambda time: f"{moment(time):%Y-%m-%d %H:%M:%S}",
}
