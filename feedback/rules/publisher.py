"""Bringing the database's rules and lists to the scorers, in a thread that waits for nothing else."""

import logging
import time
from contextlib import closing
from threading import Event

from msgspec.structs import replace
from prometheus_client import Gauge
from sqlalchemy.exc import DBAPIError

from ...errors import InputError, OutageError
from ...infra import health
from ...infra.kafka.topic_watch import TopicWatch
from ...infra.kafka.topics import Topic
from ...infra.settings import Settings
from ...models.data.profiles import Counter
from ...stream.rollout.announcements import Announcer, Listener, RuleVersion
from ...stream.rules.definitions import Rule
from ..review.db.database import Database, cause
from . import lists, status, versions
from .fraud_cards import Labelled, Mirror
from .list_files import ListFollower
from .rulebook import Item
from .status import Publication
from .versions import Version

POLL, SWEEP_EVERY = 0.25, 600
"""Seconds."""

_VERSION = Gauge("dubio_rules_announced_version", "The version of the rules that was last announced.")
_WARMING = Gauge("dubio_rules_warming", "Rules that wait for their counters.")
_TROUBLED = Gauge("dubio_rules_troubled", "Rules and lists that do not work as they are written.")
_log = logging.getLogger(__name__)


class Publisher:
    """Announces each change. A rule with a counter waits until the ledger's thread has warmed that.

    The two threads share only the public attributes, each of which one of them replaces whole.
    """

    def __init__(self, settings: Settings, may_challenge: bool, hurry: Event) -> None:
        self._settings, self._may_challenge, self._hurry = settings, may_challenge, hurry
        with closing(Listener(settings)) as listener:
            self._announced, self._list_files = listener.rules or RuleVersion(0, ()), listener.lists
        self._told, self._sweep_due = Publication(), 0.0

        self.wanted = frozenset(one for rule in self._announced.rules for one in _counters(rule) or ())
        """The counters that the rules need, announced or waiting."""
        self.stated: tuple[Item, ...] = ()

        # The ledger's thread sets these.
        self.warm = self.wanted
        self.obstacle: str | None = None
        """Why no counter can be kept."""
        self.trouble: dict[str, str] = {}
        self.labelled: Labelled | None = None

    def run(self, database: Database, stop: Event) -> None:
        """Until stopped, or an outage. Each run says everything anew, as a `models` made again needs."""
        models = TopicWatch(self._settings, Topic.MODELS.named(self._settings))
        announcer = Announcer(self._settings)
        follower = ListFollower(self._settings.registry / "lists", self._list_files)
        try:
            mirror = Mirror(database)
            while not stop.is_set():
                models.check()
                if labelled := self.labelled:
                    mirror.follow(labelled)
                self._publish(database, announcer, follower)
                health.working("rules")
                stop.wait(POLL)
        except DBAPIError as error:
            raise OutageError(f"The database {database.name} fails: {cause(error)}") from error

    def _publish(self, database: Database, announcer: Announcer, follower: ListFollower) -> None:
        # The rules are read first and announced last, so that their lists are never older than they.
        with database.reading() as turn:
            version = versions.current(turn)
            stored = lists.every(turn, version.rulebook)
            files, now = follower.files(turn, stored), turn.now
        announcer.lists(files)
        follower.prune(files)
        self._list_files = files
        warming = self._announce_rules(version, announcer)

        self.stated = *(one.definition for one in stored), *version.rulebook.rules
        trouble = {one.name: fault for one in self.stated if (fault := self.trouble.get(one.name))}
        if obstacle := self.obstacle:
            warming, trouble = (), trouble | dict.fromkeys(warming, obstacle)
        self._tell(database, Publication(version=version.number, warming=warming, trouble=trouble), now)

        if time.monotonic() >= self._sweep_due:
            with database.writing() as turn:
                if not lists.sweep(turn, stored):
                    self._sweep_due = time.monotonic() + SWEEP_EVERY

    def _announce_rules(self, version: Version, announcer: Announcer) -> tuple[str, ...]:
        """Gives the names of those that wait."""
        warm, standing = self.warm, {rule.name: rule for rule in self._announced.rules}
        rules, waiting, wanted = [], [], set[Counter]()
        for rule in version.rulebook.rules:
            if (counters := _counters(rule)) is None or (
                rule.then == "challenge" and not self._may_challenge
            ):
                continue
            wanted |= counters
            if counters <= warm:
                rules.append(rule)
                continue
            waiting.append(rule.name)
            if (
                (earlier := standing.get(rule.name))
                and (own := _counters(earlier)) is not None
                and own <= warm
            ):
                rules.append(earlier)
                wanted |= own
        if version.number < self._announced.version:
            _log.warning(
                "The database has only version %d of the rules, which replaces a later one.", version.number
            )
        announcer.rules(announced := RuleVersion(version.number, tuple(rules)))
        self._announced, is_news, self.wanted = announced, not wanted <= self.wanted, frozenset(wanted)
        if is_news:
            self._hurry.set()
        return tuple(waiting)

    def _tell(self, database: Database, publication: Publication, now: int) -> None:
        told = self._told
        if publication == replace(told, at=0) and 0 <= now - told.at < status.HEARTBEAT:
            return
        for name, trouble in publication.trouble.items() - told.trouble.items():
            _log.error('"%s" does not work as it is written. %s', name, trouble)
        _VERSION.set(publication.version or 0)
        _WARMING.set(len(publication.warming))
        _TROUBLED.set(len(publication.trouble))
        with database.writing() as turn:
            status.write(turn, publication := replace(publication, at=now))
        self._told = publication


def _counters(rule: Rule) -> frozenset[Counter] | None:
    """None if it cannot be read, as one that a later Dubio wrote."""
    try:
        return frozenset(rule.parsed.counters)
    except InputError:
        return None
