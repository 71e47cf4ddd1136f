"""The demo's `dubio serve`, on the profiles that its scorer keeps in memory."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager

from ..feedback.review.auth import accounts, credentials
from ..feedback.review.db.database import Database
from ..infra.http import Site
from ..infra.settings import Settings
from ..serving.service import Terms, serving
from ..stream.decider import Decider
from ..stream.profiles.profile import State
from ..stream.state.claims import Lost
from ..stream.state.pending import Entry
from ..stream.state.stores import Checkpoints

DEADLINE = 1000
"""Milliseconds, for this endpoint shares its process with every other service."""


class SharedProfiles:
    """In place of Redis. The only replica remembers its own answers, so it wins every claim."""

    def __init__(self, state: State) -> None:
        self._state = state

    def read(
        self,
        wanted: Mapping[str, Sequence[str]],
        fenced: Collection[str] = (),
        partitions: Collection[int] = (),
    ) -> tuple[State, Checkpoints]:
        tables = {table: self._state.get(table, {}) for table in wanted}
        return {
            name: {key: own[key] for key in wanted[name] if key in own} for name, own in tables.items()
        }, {}

    def claim(
        self, keys: Sequence[str], bids: Sequence[bytes], lifetime: int, *, pending: Sequence[Entry] = ()
    ) -> Lost:
        return {}


@contextmanager
def open_endpoint(
    settings: Settings, decider: Callable[[], Decider], state: State
) -> Iterator[tuple[str, str]]:
    """Answer requests, and yield the URL and a caller's token."""
    with closing(Database(settings)) as database, database.writing() as turn:
        gateway = accounts.create(turn, accounts.OPERATOR, "gateway", "payments")
        token = credentials.issue(turn, "token", gateway.id)
    terms, profiles = Terms(deadline=DEADLINE), SharedProfiles(state)
    with serving(settings, decider, Site(), terms, connect=lambda _: profiles) as (url, _):
        yield url, token
