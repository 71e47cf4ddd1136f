"""The demo's review console, with a sign-in link that needs no password."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from ..feedback.review.auth import accounts, credentials
from ..feedback.review.console.server import serving
from ..feedback.review.db.database import Database
from ..infra.http import Site
from ..infra.settings import Settings


@contextmanager
def open_console(settings: Settings) -> Iterator[str]:
    """Serve the console, and yield the link that signs a guest admin in."""
    with closing(Database(settings)) as database, serving(settings, database, Site()) as (url, _):
        with database.writing() as turn:
            guest = accounts.create(turn, accounts.OPERATOR, "guest", "admin")
            secret = credentials.issue(turn, "entrance", guest.id)
        yield f"{url}/entrance/{secret}"
