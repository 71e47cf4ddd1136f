"""What a federation's banks count together: the entities, one bank's cap, and the features that result."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from ...errors import InputError
from ..data.normalisation import fold, words_of
from ..data.profiles import MERCHANT, OF_MERCHANTS, SHARED, Entity, Statistic, of_closed_days
from .bank_profile import Conventions, Description, Scale

MOST_ENTITIES = 4
USUAL_CAP, HIGHEST_CAP = 5, 10_000

_NAMES_A_CARD = re.compile(
    r"\b(card|cc|account|acct|customer|cardholder|d?pan|iban)(\d*|id|no|num|number|token|hash|fingerprint)\b"
    r"(?! acceptor| device\b| ip\b)"  # a card acceptor is ISO 8583's name for a merchant
)
_SHARES = 0, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.45, 0.6, 0.8, 1
_COUNTS = 0, 0.5, 1, 1.5, 2, 3, 5, 8, 15, 40, 200, 1000
_DAYS = 0, 1, 2, 4, 7, 10, 14, 17, 19, 21, 23, 26, 30


@dataclass(frozen=True)
class Sharing:
    """The entities whose daily payments and confirmed frauds the banks add up."""

    entities: tuple[Entity, ...] = ()
    cap: int = USUAL_CAP
    """The most frauds that one bank adds to one value in a day."""

    def __post_init__(self) -> None:
        if len(self.entities) > MOST_ENTITIES:
            raise InputError(f"--share takes at most {MOST_ENTITIES} entities.")
        if not 1 <= self.cap <= HIGHEST_CAP:
            raise InputError(f"--share-cap is {self.cap}. Give a number of frauds from 1 to {HIGHEST_CAP:,}.")
        if self.cap != USUAL_CAP and not self.entities:
            raise InputError("--share-cap needs --share.")
        for entity in self.entities:
            _refuse_cards(entity)

    def __bool__(self) -> bool:
        return bool(self.entities)

    def statistics(self, prefix: str = SHARED) -> tuple[Statistic, ...]:
        """Without the prefix, the same of a bank's own labels."""
        return tuple(
            one
            for entity in self.entities
            for one in (*of_closed_days(entity, prefix), Statistic(entity, f"{prefix}frauds", "7d"))
        )

    def extended(self, description: Description) -> Description:
        """With the shared features, in place of any that an earlier federation gave the bank."""
        conventions, scales = description.conventions, {one.name: _scale(one) for one in self.statistics()}
        own = (name for name in conventions.derived if not _is_shared(name))
        conventions = replace(conventions, derived=(*own, *scales))
        return replace(description, conventions=conventions, scales=description.scales | scales)


NOTHING_SHARED = Sharing()


def shared_entities(
    written: Sequence[str], conventions: Conventions, card: str | None = None, merchant: str | None = None
) -> tuple[Entity, ...]:
    """Those of `--share`, where + joins the columns of one. A history has its own names for two of them."""
    known = {fold(name): name for name in conventions.numeric + conventions.categorical}
    if OF_MERCHANTS[0].name in conventions.derived:
        known |= dict.fromkeys([*MERCHANT, fold(merchant or "")], MERCHANT[0])
    entities = []
    for text in written:
        names = [text] if fold(text) in known else text.split("+")
        _refuse_cards(names, [fold(card)] if card else ())
        if lacking := [name for name in names if not name.strip() or fold(name) not in known]:
            raise InputError(
                f'--share {text}: "{lacking[0].strip()}" is not among the inputs. Name merchant_id, if '
                "payments have one, or a feature such as device_id."
            )
        entities.append(tuple(dict.fromkeys(known[fold(name)] for name in names)))
    return tuple(dict.fromkeys(entities))


def _refuse_cards(columns: Sequence[str], cards: Collection[str] = ()) -> None:
    if any(_NAMES_A_CARD.search(words_of(name)) or fold(name) in cards for name in columns):
        raise InputError(
            f"--share {'+'.join(columns)}: cards and accounts are never shared. Their numbers are few enough "
            "for any bank to try them all. Name a merchant or a device."
        )


def _is_shared(feature: str) -> bool:
    return any(f"_{one.measure}" in feature for one in Sharing((MERCHANT,)).statistics())


def _scale(statistic: Statistic) -> Scale:
    """Fixed, for no founder has seen a sum yet."""
    measure = statistic.measure
    edges = _SHARES if measure.endswith("_share") else _DAYS if "days_since" in measure else _COUNTS
    size = 0.1 if edges is _SHARES else 2.0
    return Scale(median=0.0, size=size, spread=3.0, has_gaps=True, edges=edges, tail_edges=edges[1::3])
