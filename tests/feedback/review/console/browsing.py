"""A console in this process, for real Chromium to visit."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import uvicorn
from axe_playwright_python.sync_playwright import Axe

from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.http import Site, listening

SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 844}}
SCHEMES = {"light": {}, "dark": {"runOnly": ["color-contrast", "link-in-text-block"]}}
"""With axe-core's options. A scheme changes only colours, so the other rules need not run twice."""
VIOLATIONS = """options => axe.run({...options, resultTypes: ["violations"]}).then(all => all.violations)"""
CUT_OFF = """[...document.querySelectorAll("html, .scroll, .flush")]
    .filter(one => one.scrollWidth > one.clientWidth).map(one => one.innerText.slice(0, 40))"""


@contextmanager
def served(app):
    site = Site()
    with listening(site, "The console") as (listener, url), ThreadPoolExecutor(1) as thread:
        app.state.url, server = url, uvicorn.Server(site.config(app))
        thread.submit(server.run, [listener])
        try:
            yield url
        finally:
            server.should_exit = True


def check_looks(page, name):
    """In light and dark, wide and narrow: nothing serious for axe-core, and nothing beyond the screen.

    It saves each as a picture, if SCREENSHOTS names a folder.
    """
    faults = []
    page.evaluate(Axe().axe_script)
    for screen, size in SCREENS.items():
        page.set_viewport_size(size)
        for scheme, options in SCHEMES.items():
            page.emulate_media(color_scheme=scheme)
            if folder := os.environ.get("SCREENSHOTS"):
                page.screenshot(path=Path(folder, f"{name}-{screen}-{scheme}.png"), full_page=True)
            violations = page.evaluate(VIOLATIONS, options)
            serious = [one for one in violations if one["impact"] in ("serious", "critical")]
            faults += [(screen, scheme, one["id"], one["nodes"][0]["html"]) for one in serious]
        faults += [(screen, "cut off", text) for text in page.evaluate(CUT_OFF)]
    page.set_viewport_size(SCREENS["desktop"])
    assert not faults, f"{name}: {faults}"


def record(office, decided, **columns):
    """Add copies of the last of these rows to the ledger, with other values. Returns the first's entry."""
    ledger, count = Ledger(office.settings.ledger), len(columns["transaction_id"])
    rows = decided.take([len(decided) - 1] * count).to_pydict() | {"currency": ["EUR"] * count} | columns
    ledger.scored.append(pa.table(rows, decided.schema), {}, ledger.now)
    return ledger.snapshot().rows - count
