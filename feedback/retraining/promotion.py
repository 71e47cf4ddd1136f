"""Promotion and rollback by a person, as `dubio models` and the console both carry them out."""

from contextlib import closing, suppress

from ...errors import InputError
from ...infra.kafka.topics import Topic, require_topics
from ...infra.settings import Settings
from ...models.bundle import Bundle
from ...stream.rollout.announcements import Announcer, Listener
from ...stream.rules.ruleset import RuleSet
from ..review.errors import ConflictError
from ..updaters.warm_up import unkept
from .registry import Record, Registry
from .trial import Trial


class Promoter:
    """Brings a change of the registry's champion to the scorers.

    Make it before the change. It fails unless Kafka answers, so that nothing is recorded which the scorers
    cannot be told.
    """

    def __init__(self, settings: Settings) -> None:
        require_topics(settings, Topic.MODELS)
        self._settings, self.registry = settings, Registry(settings.registry)

    def adopt_offered(self) -> None:
        """Without a champion, record the model that a scorer started with, so that there is a way back."""
        with closing(Listener(self._settings)) as listener, suppress(InputError):
            if listener.offered and not self.registry.read().champion:
                self.registry.adopt(listener.offered.load(), "The scorer started with it.")

    def needs_warming(self, candidate: Bundle, trial: Trial) -> bool:
        """Whether the announcement must be left to the feedback service, which first warms new profiles."""
        if trial.new_profiles:
            return True
        with closing(Listener(self._settings)) as listener:
            counters = RuleSet(listener.rules.rules if listener.rules else ()).counters
        # A rule's counter may need a table of its own, once no feature of the model is the same.
        return bool(counters and unkept(candidate, counters, listener.bundle or listener.offered, counters))

    def announce(self) -> Record:
        """Tell the scorers at once: a rollback must work while the feedback service is down."""
        record = self.registry.read()
        assert record.champion
        Announcer(self._settings).bundle(self.registry.folder / record.champion, record.champion)
        return record


def require_no_objection(version: str, trial: Trial, way_out: str) -> None:
    if trial.objections:
        raise ConflictError(
            f"{version} was not promoted: {'; '.join(trial.objections)}. "
            f"Check that it was trained on this feed. {way_out}"
        )
