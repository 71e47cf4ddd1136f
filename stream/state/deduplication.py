"""Deduplication of a batch of records, by claiming their ids.

Backfill that repeats a payment with more features is also a supplement, which only the ledger gets.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from ...arrays import Bools, Ints
from ..codecs.arrivals import Arrivals
from ..codecs.messages import SUPPLEMENT_HEADER
from ..codecs.served import Served, encode, served_from
from ..dead_letters.letter import DeadLetter
from .claims import (
    HOLDER,
    RECORDED,
    Claim,
    Lost,
    bids_of_records,
    differences,
    fingerprints,
    holder_at,
    keys_of_ids,
)

Claimer = Callable[[Sequence[str], Sequence[bytes]], Lost | None]
"""Takes keys and bids, and gives None if the store is not where it was taken to be."""


def deduplicate(arrivals: Arrivals, topic_id: str, claim: Claimer) -> Arrivals | None:
    """The arrivals without duplicates and supplements; None if nothing could be claimed."""
    batch, supplements = arrivals.transactions, marked_as_supplements(arrivals)
    (prints, bids), new = _bids(arrivals, topic_id), ~supplements
    (rows,) = new.nonzero()
    bids = bids if len(rows) == len(bids) else [bids[row] for row in rows.tolist()]
    if (lost := claim(keys_of_ids(batch.ids[rows].tolist()), bids)) is None:
        return None
    if found := _answers_to_adopt(
        arrivals, topic_id, {int(rows[at]): one for at, one in lost.items()}, prints
    ):
        return deduplicate(
            replace(arrivals, served=dict(sorted((arrivals.served | found).items()))), topic_id, claim
        )

    letters = []
    for place, packed in lost.items():
        row, first = rows[place], Claim.of(packed)
        in_payment, in_features = differences(int(prints[row]), first.fingerprint)
        may_add = first.fingerprint != prints[row] or (batch.kept is not None and bool(batch.kept[row]))
        new[row], supplements[row] = False, may_add and not in_payment and not arrivals.live[row]
        letters.append(
            _letter(arrivals, row, first, differs=in_payment or (in_features and not supplements[row]))
        )
    return arrivals if new.all() else replace(arrivals.only(new, letters), supplements=batch[supplements])


def reclaim(committed: Arrivals, topic_id: str, claim: Claimer) -> list[bytes] | None:
    """Claim ids for records whose decisions stand, and give the tokens of the other answers found on them.

    While the claims were lost, a replica may have answered a retry anew. That answer must give way.
    """
    keys, (_, bids) = keys_of_ids(committed.transactions.ids.tolist()), _bids(committed, topic_id)
    if (lost := claim(keys, bids)) is None:
        return None
    held = {row: one for row, packed in lost.items() if (one := Claim.of(packed)).token}
    again = {
        keys[row]: one.token + bids[row][HOLDER:] for row, one in held.items() if one.holder == one.token
    }
    if again and claim(list(again), list(again.values())) is None:
        return None
    return [one.token for one in held.values()]


def marked_as_supplements(arrivals: Arrivals) -> Bools:
    marked = np.zeros(len(arrivals.live), bool)
    for row in (~arrivals.live).nonzero()[0].tolist():
        marked[row] = arrivals.records[row].is_marked(SUPPLEMENT_HEADER)
    return marked


def adopted_claims(arrivals: Arrivals, topic_id: str) -> dict[int, Claim]:
    """By row, the claims with which records take their ids over from the answers that they carry."""
    return {
        row: Claim(
            holder_at(topic_id, arrivals.records[row].partition, arrivals.records[row].offset),
            served.fingerprint,
            RECORDED,
            served.token,
            encode(served),
        )
        for row, served in arrivals.served.items()
    }


def _bids(arrivals: Arrivals, topic_id: str) -> tuple[Ints, list[bytes]]:
    """Each row's fingerprint and bid."""
    prints = fingerprints(arrivals.transactions)
    bids = bids_of_records(topic_id, arrivals.partitions, arrivals.offsets, prints, arrivals.live)
    for row, one in adopted_claims(arrivals, topic_id).items():
        prints[row], bids[row] = one.fingerprint, one.bid
    return prints, bids


def _answers_to_adopt(arrivals: Arrivals, topic_id: str, lost: Lost, prints: Ints) -> dict[int, Served]:
    """Answers that no record has brought yet. None may ever come, if their replica has died."""
    found = {}
    for row, packed in lost.items():
        first, record = Claim.of(packed), arrivals.records[row]
        is_free = first.holder in (first.token, holder_at(topic_id, record.partition, record.offset))
        is_same = not any(differences(int(prints[row]), first.fingerprint))
        if (
            is_free
            and is_same
            and arrivals.live[row]
            and row not in arrivals.served
            and (served := served_from(first.answer))
        ):
            found[row] = served
    return found


def _letter(arrivals: Arrivals, row: int, first: Claim, *, differs: bool) -> DeadLetter:
    record = arrivals.records[row]
    if (served := arrivals.served.get(row)) and served.token != first.token:
        detail = (
            "This id has a decision already, and was answered again while Redis was away. The first stands."
        )
        return DeadLetter(record, "second-answer", detail)
    if differs:
        detail = "This id was sent before, for a transaction that differs. That one stands."
        return DeadLetter(record, "conflicting-duplicate", detail)
    return DeadLetter(record, "duplicate", "This transaction was sent before.")
