"""Mirroring the cards that have a standing fraud label into the list `fraud-cards`.

A lift is remembered by the label that it overrode, and not by its time: labels follow another clock.
"""

from itertools import islice
from typing import NamedTuple

import pandas as pd
from sqlalchemy import delete, select, update

from ...clock import DAY, LATEST
from ...stream.rules.definitions import FRAUD_CARDS
from ..review.auth import audit
from ..review.db.database import Database, Turn
from ..review.db.tables import card_blocks
from . import lists

AUTHOR = "(Dubio)"
AT_ONCE = 1000

_own = card_blocks.c


class Labelled(NamedTuple):
    """`Loop.fraud_cards`, and the event time at which it was made."""

    cards: pd.DataFrame
    now: int


class _Block(NamedTuple):
    transaction_id: str
    source: str
    known_at: int
    until: int


class Mirror:
    """Writes what has changed, and leaves alone what people have added or lifted."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._followed: pd.DataFrame | None = None
        self._due: dict[str, _Block | None] = {}
        with database.reading() as turn:
            rows = turn.sql.execute(select(_own.card_id, *_own[_Block._fields]).where(_own.until > 0))
            self._written = {card: _Block(*block) for card, *block in rows}

    def follow(self, labelled: Labelled) -> None:
        """One short transaction at most, for the latest labels first. Later calls do the rest."""
        if labelled.cards is not self._followed:
            self._followed, latest = labelled.cards, labelled.cards[::-1]
            columns = (latest[name].tolist() for name in _Block._fields)
            blocks = dict(zip(latest.card_id.tolist(), map(_Block, *columns), strict=True))
            self._due = {card: block for card, block in blocks.items() if block != self._written.get(card)}
            self._due |= dict.fromkeys(self._written.keys() - blocks.keys())
        if some := dict(islice(self._due.items(), AT_ONCE)):
            with self._database.writing() as turn:
                _list(turn, some, labelled.now)
                _remember(turn, some)
            for card, block in some.items():
                del self._due[card]
                if block:
                    self._written[card] = block
                else:
                    del self._written[card]


def _list(turn: Turn, blocks: dict[str, _Block | None], now: int) -> None:
    stored = lists.get(turn, FRAUD_CARDS.name)
    standing = {one.value: one for one in lists.entries(turn, stored, len(blocks), among=blocks)}
    lifted = select(_own.card_id, _own.lifted_id, _own.lifted_known_at).where(_own.lifted_id.is_not(None))
    lifts = {card: lift for card, *lift in turn.sql.execute(lifted.where(_own.card_id.in_(blocks)))}
    # The database expires entries by the wall clock, which is far ahead while old payments are played.
    lag = turn.now - now if turn.now - now > DAY else 0
    added, removed = {}, {}
    for card, block in blocks.items():
        entry, (payment, known_at) = standing.get(card), lifts.get(card, (None, -1))
        if block and block.transaction_id != payment and block.known_at > known_at:
            until = min(block.until + lag, LATEST)
            if not entry or entry.author == AUTHOR or (entry.until or LATEST) < until:
                added[card] = f"A fraud label ({block.source}) on the payment {block.transaction_id}.", until
        elif entry and entry.author == AUTHOR:
            removed[card] = "", lists.REMOVED
    lists.write_each(turn, stored, AUTHOR, added | removed)
    if new := sorted(added.keys() - standing.keys()):
        audit.record(
            turn, AUTHOR, "added to a list", f"{FRAUD_CARDS.name}: {lists.named(new)}. Fraud labels."
        )
    if removed:
        detail = f"{FRAUD_CARDS.name}: {', '.join(sorted(removed))}. No fraud label blocks them any more."
        audit.record(turn, AUTHOR, "removed from a list", detail)


def _remember(turn: Turn, blocks: dict[str, _Block | None]) -> None:
    """A card's row outlasts its block only if it holds a lift."""
    if rows := [{"card_id": card, **block._asdict()} for card, block in blocks.items() if block]:
        turn.sql.execute(lists.upsert(turn, card_blocks, _Block._fields), rows)
    ended = _own.card_id.in_([card for card, block in blocks.items() if not block])
    turn.sql.execute(delete(card_blocks).where(ended, _own.lifted_id.is_(None)))
    turn.sql.execute(update(card_blocks).where(ended).values(until=0))
