"""Following the announced rules and lists, on top of any that a scorer was started with."""

import logging

from prometheus_client import Gauge

from ...errors import DubioError, InputError
from ..rules.lists import Members, load_members
from ..rules.ruleset import RuleSet
from .announcements import Listener, ListFile, RuleVersion

_REFUSED = Gauge("dubio_rules_refused", "Whether the announced rules or lists cannot be read.")
_VERSION = Gauge("dubio_rules_version", "The version of the rules in force; 0 if none was announced.")
_log = logging.getLogger(__name__)


class RuleSwapper:
    """Keeps the rule set in force. What cannot be read is tried again, and its last version stands."""

    def __init__(self, listener: Listener, own: RuleSet) -> None:
        self._listener, self._own, self._in_force = listener, own, own
        self._rules = RuleVersion(0, ())
        self._lists: dict[str, tuple[ListFile, Members]] = {}
        self._faults: set[str] = set()

    def follow(self) -> RuleSet:
        """The same object until something changes."""
        faults: set[str] = set()
        rules, lists = self._announced_rules(faults), self._announced_lists(faults)
        for fault in faults - self._faults:
            _log.error("%s", fault)
        self._faults = faults
        _REFUSED.set(bool(faults))
        if rules is not self._rules or lists != self._lists:
            self._rules, self._lists = rules, lists
            announced = RuleSet(rules.rules, {file.definition: members for file, members in lists.values()})
            self._in_force = self._own.overridden_by(announced)
            _VERSION.set(rules.version)
        return self._in_force

    def _announced_rules(self, faults: set[str]) -> RuleVersion:
        if (announced := self._listener.rules) is None or announced is self._rules:
            return self._rules
        try:
            RuleSet(announced.rules)
        except InputError as error:
            faults.add(
                f"Not taking up version {announced.version} of the rules: {error} Upgrade this scorer."
            )
            return self._rules
        return announced

    def _announced_lists(self, faults: set[str]) -> dict[str, tuple[ListFile, Members]]:
        lists = {}
        for file in self._listener.lists.files:
            held = self._lists.get(name := file.definition.name)
            try:
                is_loaded = held and held[0].place == file.place
                lists[name] = file, held[1] if held and is_loaded else load_members(file.place)
            except (DubioError, OSError) as error:
                faults.add(f'Not taking up the list "{name}". {error}')
                lists |= {name: held} if held else {}
        return lists
