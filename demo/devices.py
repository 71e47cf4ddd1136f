"""The devices and network addresses of the simulator's online payments, and the stories of shared ones.

A device is known by the time at which it was first seen, so its name and its age always agree.
"""

from ipaddress import IPv4Network

import numpy as np
import pandas as pd

from ..arrays import Floats, Ints
from .population import Population
from .stories import HOUR, Story

NETWORK = IPv4Network("198.18.0.0/15")
"""Reserved for benchmarks, so none of its addresses is anybody's."""
CARDS_PER_OFFICE, CARDS_PER_CARRIER_ADDRESS, CARDS_PER_AGENT, CARDS_PER_GANG = 60, 80, 350, 300


def households(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """A card is used on the device of somebody who lives there too."""
    cards, times, _ = people.episodes(rng, every=100, payments=(1, 1), lasting=0)
    times = people.waking_times(rng, cards, times)
    housemates = np.minimum(cards ^ 1, len(people.rates) - 1)
    return _ordering(rng, people, cards, times).assign(device=people.devices_of(housemates, times))


def booking_agents(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """A kiosk or a travel agent keys in its customers' cards, one by one or a whole party's at once."""
    _, singly, _ = people.episodes(rng, every=160, payments=(1, 1), lasting=0)
    _, parties, party = people.episodes(rng, every=2000, payments=(3, 8), lasting=2 * HOUR)
    agents = len(people.rates) // CARDS_PER_AGENT + 1
    agent = np.append(rng.integers(agents, size=len(singly)), rng.integers(agents, size=len(party))[party])
    cards = rng.integers(len(people.rates), size=len(agent))
    return _ordering(rng, people, cards, np.append(singly, parties)).assign(
        device=_old_devices(rng, agents)[agent], address=_addresses(rng, agents)[agent]
    )


def card_list(rng: np.random.Generator, people: Population) -> pd.DataFrame:
    """One device works through a list of leaked cards, with an ordinary order or two on each.

    It has been left to age, and is often used again for the next list.
    """
    _, times, run = people.episodes(rng, every=4800, payments=(8, 16), lasting=2 * HOUR)
    cards = rng.integers(len(people.rates), size=len(run))
    tries = np.repeat(np.arange(len(run)), 1 + (rng.random(len(run)) < 0.15))
    count = len(np.unique(run)) + 1
    gang = rng.integers(count, size=count)[run[tries]]
    payments = _ordering(rng, people, cards[tries], times[tries] + rng.uniform(0, HOUR / 6, len(tries)))
    return payments.assign(device=_old_devices(rng, count)[gang], address=_addresses(rng, count)[gang])


SHARING: tuple[Story, ...] = (households, booking_agents)
MANY_CARD_FRAUD: dict[str, Story] = {"card-list": card_list}


def device_names(rng: np.random.Generator, payments: pd.DataFrame) -> pd.Series:
    """In no order, so that a name says nothing of the story behind it."""
    places, devices = pd.factorize(payments["device"])
    return "d-" + pd.Series(rng.permutation(len(devices))[places]).astype(str)


def address_names(rng: np.random.Generator, people: Population, payments: pd.DataFrame) -> pd.Series:
    """Where a story names none: at home, at work or behind a carrier's NAT, or where a fraudster lives."""
    cards, count, holders = payments["card"].to_numpy(), len(payments), len(people.rates)
    homes = _addresses(rng, holders)[cards // 2]
    offices = rng.choice(_addresses(rng, holders // CARDS_PER_OFFICE + 1), holders)[cards]
    carriers = rng.choice(_addresses(rng, holders // CARDS_PER_CARRIER_ADDRESS + 1), count)
    usual = np.choose(rng.choice(3, count, p=(0.65, 0.1, 0.25)), [homes, offices, carriers])

    # An unfamiliar device is often away from home, whoever holds it. Some fraudsters return to an address.
    device, devices = pd.factorize(payments["device"])
    is_unfamiliar = payments["device"].to_numpy() != people.devices_of(cards, payments["time"].to_numpy())
    is_fraud = payments["fraud_type"].notna().to_numpy()
    chance = rng.random(len(devices))[device]
    dens = rng.choice(_addresses(rng, holders // CARDS_PER_GANG + 1), len(devices))[device]
    chosen = np.select(
        [~is_unfamiliar, is_fraud & (chance < 0.3), chance < 0.5, is_fraud],
        [usual, dens, _addresses(rng, len(devices))[device], carriers],
        usual,
    )
    places, numbers = pd.factorize(payments["address"].fillna(pd.Series(chosen)).astype(np.int64))
    return pd.Series(np.array([str(NETWORK[number]) for number in numbers.tolist()], str)[places])


def _ordering(rng: np.random.Generator, people: Population, cards: Ints, times: Floats) -> pd.DataFrame:
    """Online payments at merchants that sell online, for their usual amounts."""
    merchants = rng.choice(len(people.online), len(cards), p=people.online / people.online.sum())
    return people.pay(rng, cards, times, merchants).assign(online=True)


def _old_devices(rng: np.random.Generator, count: int) -> Floats:
    return -rng.gamma(1.5, 200, count)


def _addresses(rng: np.random.Generator, count: int) -> Ints:
    return rng.integers(NETWORK.num_addresses, size=count)
