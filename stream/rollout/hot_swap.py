"""Hot swap of models: each announced one is loaded in the background, so that scoring does not pause."""

import logging
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, nullcontext
from functools import lru_cache
from threading import Event

from prometheus_client import Gauge

from ...errors import DubioError
from ...infra import health
from ...infra.settings import Settings
from ...models.bundle import Bundle
from ...models.fewshot.storage import load_support
from ...models.fewshot.support import Support
from ...models.policy.policy import Policy
from ..decider import Decider
from ..redaction.tokens import Tokens
from ..rules.ruleset import NO_RULES, RuleSet
from .announcements import Listener, ModelLocation, SupportFile
from .rule_swap import RuleSwapper

RETRY = 5.0
"""Seconds before what could not be read is tried again: a shared folder may lag, and S3 be away."""

NewDecider = Callable[[Bundle, Policy], Decider]
"""Makes the first decider, whose hardware and exactness its successors keep."""

_REFUSED = Gauge("dubio_model_refused", "Whether the announced model cannot be read.")
_log = logging.getLogger(__name__)


class ModelSwapper:
    """Keeps a decider for the announced model, policy, support set and rules.

    What is announced overrides the `bundle` and `policy` that the scorer was started with.
    """

    def __init__(
        self,
        listener: Listener,
        bundle: Bundle | None,
        policy: Policy,
        first: NewDecider,
        tokens: Tokens,
        rules: Callable[[], RuleSet],
    ) -> None:
        self._follow_rules, self._rules = rules, NO_RULES
        self._listener, self._own_policy, self._first, self._tokens = listener, policy, first, tokens
        self._bundle = bundle and self._admitted(bundle)
        self._policy = policy
        self._refused: tuple[ModelLocation | None, float] = None, 0
        self._support: Support | None = None
        self._load_support = lru_cache(1)(load_support)
        self._refused_support: tuple[SupportFile | None, float] = None, 0
        self.decider: Decider | None = None

    def follow(self, seconds: float) -> None:
        self._listener.listen(seconds)
        bundle, policy = self._announced_bundle() or self._bundle, self._listener.policy or self._own_policy
        support, rules = self._announced_support(), self._follow_rules()
        is_unchanged = bundle is self._bundle and policy == self._policy and support is self._support
        if not bundle or (self.decider and is_unchanged and rules is self._rules):
            return
        if self._bundle and bundle is not self._bundle:
            _log.warning("Model %s is announced, and replaces %s.", bundle.version, self._bundle.version)
        if self._policy is self._own_policy and policy != self._policy:
            _log.warning('The policy "%s" is announced, and replaces this scorer\'s own.', policy.version)
        self._bundle, self._policy, self._support, self._rules = bundle, policy, support, rules
        decider = self.decider or self._first(bundle, policy)
        self.decider = decider.replaced(bundle, policy, support, rules)

    def _admitted(self, bundle: Bundle) -> Bundle:
        self._tokens.admit(bundle.contract)
        bundle.model.vocabulary.accept(self._tokens.text)
        return bundle

    def _announced_support(self) -> Support | None:
        """The one in service stays while the new one cannot be read."""
        if not (announced := self._listener.support):
            return None
        refused, when = self._refused_support
        if announced == refused and time.monotonic() < when + RETRY:
            return self._support
        try:
            return self._load_support(announced.place)
        except (DubioError, OSError) as error:
            if announced != refused:
                _log.error("Not taking up the new support set. %s", error)
            self._refused_support = announced, time.monotonic()
            return self._support

    def _announced_bundle(self) -> Bundle | None:
        """None if it is the one in service, or cannot be read."""
        announced, (refused, when) = self._listener.bundle, self._refused
        if not announced or (self._bundle and announced.version == self._bundle.version):
            _REFUSED.set(0)
            return None
        if announced == refused and time.monotonic() < when + RETRY:
            return None
        try:
            return self._admitted(announced.load())
        except (DubioError, OSError) as error:
            if announced != refused:
                _log.error("Not taking up model %s. %s", announced.version, error)
            self._refused = announced, time.monotonic()
            _REFUSED.set(1)
            return None


@contextmanager
def hot_swapping(
    settings: Settings,
    bundle: Bundle | None,
    policy: Policy,
    stop: Event,
    first: NewDecider = Decider,
    rules: RuleSet = NO_RULES,
) -> Iterator[Callable[[], Decider] | None]:
    """Gives a function that returns the decider now in force; or None, if stopped before there was one."""
    with (
        closing(Listener(settings)) as listener,
        # A shadow decides under the live rules, so that a comparison shows what its model changes.
        nullcontext(listener) if settings.live is settings else closing(Listener(settings.live)) as live,
        ThreadPoolExecutor(1) as background,
    ):
        rule_swapper, done = RuleSwapper(live, rules), Event()

        def announced_rules() -> RuleSet:
            live.listen(0)
            return rule_swapper.follow()

        swapper = ModelSwapper(listener, bundle, policy, first, Tokens(settings), announced_rules)
        swapper.follow(0)
        if not swapper.decider:
            _log.warning("Waiting for a model. Give MODEL, or announce one with `dubio models promote`.")
        while not swapper.decider and not stop.is_set():
            health.waiting("model", "No model that can be read has been given or announced.")
            health.waiting("scoring", "There is no model.")
            swapper.follow(0.2)
        health.finished("model")

        def keep_following() -> None:
            while not done.is_set():
                swapper.follow(0.2)

        def current() -> Decider:
            if work.done():
                work.result()  # a scorer that can no longer hear a rollback must not go on
            assert swapper.decider
            return swapper.decider

        work = background.submit(keep_following)
        try:
            yield current if swapper.decider else None
        finally:
            done.set()
