"""The coordinator's part in shared outcomes: it adds each closed day once, and hands the sums out.

Once, because two sums of one day that differ by a bank would give that bank's counts away.
"""

import logging
import time
from collections import defaultdict
from collections.abc import Collection

from ...clock import DAY, date_of
from ...files import write_whole
from ...models.federated.sharing import Sharing
from .folders import Federation
from .messages import SHARED_DAYS, Question
from .remote import RemoteBanks
from .sealing import Adder

_log = logging.getLogger("dubio.federation")


class DailySums:
    """The sums of the latest days, kept just as they go to the banks."""

    def __init__(
        self, federation: Federation, banks: RemoteBanks, sharing: Sharing, least_banks: int
    ) -> None:
        self._federation, self._banks, self._sharing, self._least = federation, banks, sharing, least_banks
        self._waiting_since: dict[int, float] = {}

    def exchange(self, enrolled: Collection[str]) -> bool:
        """A day is added when all banks have closed it, or a deadline after enough had, if those are most.

        Returns False if a day still waits for a bank within its deadline.
        """
        terms, now = self._banks.terms, time.monotonic()
        answers = self._banks.poll(Question("days", terms))
        givers = defaultdict[int, list[str]](list)
        for bank, answer in answers.items():
            for day in set(answer.countable):
                givers[day].append(bank)

        summed = self._federation.summed_days()
        oldest = max(summed, default=0) - SHARED_DAYS
        self._waiting_since = {
            day: self._waiting_since.get(day, now)
            for day, banks in givers.items()
            if len(banks) >= self._least and day >= oldest and day not in summed
        }
        is_complete = True
        for day, since in sorted(self._waiting_since.items()):
            closed = {bank for bank, answer in answers.items() if day in answer.lacking}
            absent = sorted(set(enrolled) - closed)
            if now - since < self._banks.deadline:
                is_complete &= not absent and self._add(day, givers[day], wait=True)
            elif 2 * len(absent) < len(enrolled):
                self._add(day, givers[day], wait=False)
            elif day == max(self._waiting_since):
                _log.warning("No day is added while these banks have not closed it: %s.", ", ".join(absent))

        summed = self._federation.summed_days()
        for day in summed:
            file = self._federation.sum_file(day)
            if day < summed[-1] - SHARED_DAYS:
                file.unlink()
            elif wanting := [bank for bank, answer in answers.items() if day in answer.lacking]:
                self._banks.ask(wanting, Question("sum", terms, day=day, counts=file.read_bytes()))
        return is_complete

    def _add(self, day: int, banks: Collection[str], *, wait: bool) -> bool:
        """Returns False, and adds nothing, if it is to `wait` for a bank that was busy or silent."""
        terms, date, added = self._banks.terms, date_of(day * DAY), []
        adder = Adder(self._sharing, encrypted=bool(terms.key))
        answers = self._banks.ask(banks, Question("count", terms, day=day))
        if silent := sorted(bank for bank in banks if bank not in answers or answers[bank].refusal):
            _log.warning("The counts of %s have not come from %s.", date, ", ".join(silent))
            if wait:
                return False
        for bank, answer in sorted(answers.items()):
            try:
                if answer.yes:
                    adder.add(answer.counts)
                    added.append(bank)
            except ValueError as error:
                _log.warning("The sum of %s is without the message of %s: %s.", date, bank, error)
        if len(added) >= self._least:
            write_whole(self._federation.sum_file(day), adder.total())
            _log.info("Added the counts of %s from %s.", date, ", ".join(added))
        return True
