"""The demo's federated round: its bank joins two others, one of which knows a fraud that is new to it."""

from collections.abc import Iterator
from itertools import islice

from ..feedback.federation.bank import Bank
from ..feedback.federation.rounds import LocalBanks, RoundLog, Rules, play_round
from ..infra.settings import Settings
from ..models.bundle import Bundle, Contract
from ..models.data.examples import Examples
from ..models.federated.bank_profile import Conventions
from ..models.federated.local_training import LocalTraining
from ..offline.examples import examples_of
from ..offline.federation.consortium import SimulatedBank, charter_of, rounds
from ..offline.period import Period
from ..offline.reading import read_history
from .simulator import simulate
from .sizes import Size

THEIR_FRAUD = "night-orders"
"""Only the first partner has it in its history."""
MOST_ROUNDS = 3


def join(settings: Settings, bundle: Bundle, size: Size, seed: int) -> Iterator[str]:
    """Play federated rounds, yielding progress messages, until the caller stops. The gate judges each."""
    yield "Two other banks are founding a federation…"
    partners = {
        "north": _partner(bundle.contract, seed=seed + 1000, cards=size.north_cards, attacked=True),
        "south": _partner(bundle.contract, seed=seed + 2000, cards=size.south_cards, attacked=False),
    }
    charter = charter_of(partners, Conventions.of(bundle.contract), bundle.model.members, seed)
    trainings = {
        name: LocalTraining(charter, examples, seed, effort=size.recipe)
        for name, examples in partners.items()
    }
    *_, weights = islice(rounds(trainings, charter.weights, Rules()), size.earlier_rounds)

    others = {name: SimulatedBank(local_training) for name, local_training in trainings.items()}
    banks, round_log = (
        LocalBanks({**others, "this": Bank(settings, charter, least_labels=0)}),
        RoundLog(weights),
    )
    for _ in range(MOST_ROUNDS):
        yield "This bank joins their round. Only weights are exchanged…"
        play_round(banks, round_log, Rules())


def _partner(contract: Contract, *, seed: int, cards: int, attacked: bool) -> Examples:
    history = read_history([simulate(cards=cards, days=40, seed=seed, rare_fraud=attacked)])
    return examples_of(Period(history, 0), contract)[1]
