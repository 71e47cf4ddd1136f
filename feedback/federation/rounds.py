"""A round of federated averaging. The coordinator, the simulation and the demo all use `play_round`."""

import logging
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Literal, Protocol, TypeVar

import msgspec
import numpy as np

from ... import clock
from ...errors import InputError
from ...models.federated.averaging import Update, Weights, average, faults, shares

LATE = "it did not answer in time"
FAILED = "it failed, and its own log says why"

W = TypeVar("W")
"""Weights as the coordinator holds them: arrays, or ciphertext."""
T = TypeVar("T")

_log = logging.getLogger("dubio.federation")


class Participant(Protocol):
    """The interface of one bank in a round: it trains on request, and receives the result."""

    def is_ready(self) -> bool:
        """Whether it has gathered enough new verified labels."""

    def contribute(self, number: int, weights: Weights) -> Update:
        """Train from these weights. It takes seconds to minutes, and may raise."""

    def wants(self, number: int) -> bool:
        """Whether it has yet to judge the result of this round."""

    def receive(self, number: int, weights: Weights) -> None:
        """Adapt the result, gate it, and perhaps go live. The outcome stays in the bank."""


@dataclass(frozen=True, kw_only=True)
class Rules:
    """Client sampling and quorum: which banks are asked in a round, and how many must answer."""

    fraction: float = 1.0
    """Of the ready banks, this share is asked, but never fewer than `least_banks`."""
    least_banks: int = 2
    seed: int = 0
    founding_rounds: int = 0
    """No result is offered before so many are averaged. An early one would use up the gates' frauds."""

    def __post_init__(self) -> None:
        if not 0 < self.fraction <= 1:
            raise InputError(f"--fraction is {self.fraction}. Give a share above 0 and up to 1.")
        if self.least_banks < 1:
            raise InputError(f"--least-banks is {self.least_banks}. Give 1 or more.")
        if self.seed < 0:
            raise InputError(f"--seed is {self.seed}. Give 0 or more.")

    def is_founding(self, rounds: Collection["Round"]) -> bool:
        return sum(played.outcome == "averaged" for played in rounds) < self.founding_rounds

    def sample(self, ready: Collection[str], number: int) -> list[str]:
        size = max(math.ceil(round(self.fraction * len(ready), 9)), self.least_banks)
        order = np.random.default_rng([self.seed, number]).permutation(sorted(ready))
        return sorted(order[:size].tolist())


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """The record of one round: its outcome, and the banks that were sampled, averaged and dropped."""

    number: int
    outcome: Literal["open", "averaged", "too-few", "interrupted", "withdrawn"] = "open"
    time: int = msgspec.field(default_factory=clock.now)
    ready: list[str]
    sampled: list[str]
    shares: dict[str, float] = {}
    """Each bank's part in the average."""
    dropped: dict[str, str] = {}
    """The sampled banks that were left out, and why."""

    def __str__(self) -> str:
        """
        >>> print(Round(number=2, outcome="too-few", ready=["b"], sampled=["b"], dropped={"b": LATE}))
        Round 2: too few sound updates. Without b: it did not answer in time.
        """
        result = {
            "open": f"waiting for {', '.join(self.sampled)}",
            "averaged": "averaged " + ", ".join(f"{bank} {share:.0%}" for bank, share in self.shares.items()),
            "too-few": "too few sound updates",
        }.get(self.outcome, self.outcome)
        without = [f"Without {bank}: {why}." for bank, why in self.dropped.items()]
        return " ".join([f"Round {self.number}: {result}.", *without])


@dataclass
class RoundLog(Generic[W]):
    """A federation's history of rounds, with the latest result or else the starting weights."""

    weights: W
    rounds: list[Round] = field(default_factory=list)

    @property
    def latest(self) -> int:
        """The round that gave the weights; 0 for none."""
        return max((played.number for played in self.rounds if played.outcome == "averaged"), default=0)

    def enter(self, played: Round, weights: W | None = None) -> None:
        """Add or overwrite a round's record, with the weights that it gave, if any."""
        self.rounds = [*self.rounds[: played.number - 1], played]
        if weights is not None:
            self.weights = weights


@dataclass(frozen=True)
class CollectedUpdates(Generic[W]):
    """The banks' updates in one round after validation: which count, which were dropped, and the average."""

    labels: dict[str, int]
    """The counts of the banks whose updates are sound."""
    dropped: dict[str, str]
    average: Callable[[], W]
    """Of the sound updates."""


def collect_updates(
    updates: Mapping[str, Update], start: Weights, dropped: Mapping[str, str]
) -> CollectedUpdates[Weights]:
    """Validate unencrypted updates against the starting weights, and drop the faulty ones."""
    dropped = {**dropped, **faults(updates, start)}
    sound = {bank: update for bank, update in sorted(updates.items()) if bank not in dropped}
    labels = {bank: update.labels for bank, update in sound.items()}
    return CollectedUpdates(labels, dropped, lambda: average(list(sound.values())))


class Banks(Protocol[W]):
    """The coordinator's interface to all banks. A failure at a bank is never raised here."""

    def ready(self) -> Collection[str]: ...

    def gather(self, banks: Sequence[str], number: int, weights: W) -> CollectedUpdates[W]:
        """Ask these banks for their updates. One that is late is in neither `labels` nor `dropped`."""

    def offer(self, number: int, weights: W) -> None:
        """Hand this round's result to every bank that wants it."""


def play_round(banks: Banks[W], round_log: RoundLog[W], rules: Rules) -> Round | None:
    """Play the next round, or none if too few banks are ready. Either way, offer the latest result."""
    played = None
    if len(ready := sorted(banks.ready())) >= rules.least_banks:
        number = len(round_log.rounds) + 1
        played = Round(number=number, ready=ready, sampled=rules.sample(ready, number))
        round_log.enter(played)  # before any bank hears the number, so that no crash lets it be used again

        answers = banks.gather(played.sampled, number, round_log.weights)
        dropped = {b: answers.dropped.get(b, LATE) for b in played.sampled if b not in answers.labels}
        if len(answers.labels) < rules.least_banks:
            round_log.enter(played := msgspec.structs.replace(played, outcome="too-few", dropped=dropped))
        else:
            parts = dict(zip(answers.labels, shares(list(answers.labels.values())), strict=True))
            played = msgspec.structs.replace(played, outcome="averaged", shares=parts, dropped=dropped)
            round_log.enter(played, answers.average())
    if round_log.latest and not rules.is_founding(round_log.rounds):
        banks.offer(round_log.latest, round_log.weights)
    return played


@dataclass(frozen=True)
class LocalBanks:
    """Banks in this process, by name. Each gets its own copy of the weights, as it would over a wire."""

    participants: Mapping[str, Participant]

    def ready(self) -> list[str]:
        return [bank for bank in self.participants if self._ask(bank, lambda it: it.is_ready())]

    def gather(self, banks: Sequence[str], number: int, weights: Weights) -> CollectedUpdates[Weights]:
        answers = {bank: self._ask(bank, lambda it: it.contribute(number, _copy(weights))) for bank in banks}
        updates = {bank: update for bank, update in answers.items() if update}
        return collect_updates(updates, weights, {bank: FAILED for bank in banks if bank not in updates})

    def offer(self, number: int, weights: Weights) -> None:
        for bank in self.participants:
            if self._ask(bank, lambda it: it.wants(number)):
                self._ask(bank, lambda it: it.receive(number, _copy(weights)))

    def _ask(self, bank: str, question: Callable[[Participant], T]) -> T | None:
        try:
            return question(self.participants[bank])
        except Exception:
            _log.exception("The bank %s failed.", bank)
            return None


def _copy(weights: Weights) -> Weights:
    return {name: array.copy() for name, array in weights.items()}
