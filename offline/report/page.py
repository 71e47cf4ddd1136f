"""Rendering a report as one self-contained HTML file, which can be mailed or archived."""

from collections.abc import Mapping
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...errors import InputError
from ...models.metrics import formats

_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "."),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(decimal=formats.decimal, percent=formats.percent, whole=formats.whole)


def write_page(template: str, path: Path, *, title: str, facts: Mapping[str, str], **values: object) -> Path:
    """Fill in a template that extends page.html, whose head shows `title` and `facts`."""
    page = _TEMPLATES.get_template(template).render(title=title, facts=facts, **values)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another folder.") from error
    return path
