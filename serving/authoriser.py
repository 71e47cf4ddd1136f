"""From a batch of request bodies to their answers: the first one that each id was given, or a new one."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from .. import clock
from ..arrays import Ints
from ..errors import OutageError
from ..infra.records import Received
from ..stream import metrics as counts
from ..stream.codecs.arrivals import Arrivals
from ..stream.codecs.json import Decoder
from ..stream.codecs.outputs import decision_records
from ..stream.codecs.served import encode, served_from, served_of
from ..stream.currencies import Rates, convert
from ..stream.decider import Decider, Recent, Scored
from ..stream.fallback import Fallback
from ..stream.profiles.engine import profiles_of
from ..stream.profiles.profile import State
from ..stream.redaction.tokens import Tokens
from ..stream.state.answers import ANSWERS, answer_in, block_of
from ..stream.state.claims import (
    BACKFILL,
    CLAIMS,
    RECORDED,
    UNRECORDED,
    Claim,
    differences,
    fingerprints,
    keys_of_ids,
)
from ..stream.state.pending import add_pending, entries_of, with_logs
from . import metrics
from .problems import BEING_DECIDED, CONFLICT, NO_REDIS, UNKNOWN_ID, Problem
from .redis_link import LIFETIME, RedisLink

REMEMBERED = 100_000
"""A replica holds its latest so many answers itself, which is all that it has while Redis is away."""


class Outgoing(NamedTuple):
    """A record for `transactions`."""

    key: bytes
    value: bytes
    header: bytes


@dataclass(slots=True, eq=False)
class Answer:
    """A decision. The caller is told once it needs no `record`: Kafka or the disk has it."""

    key: str
    fingerprint: int
    decision: bytes
    token: bytes = b""
    record: Outgoing | None = None
    is_foreign: bool = False
    """Another replica gave it, and may still be recording it."""
    recording: asyncio.Future[None] | None = None


class Authoriser:
    """The scorer's pipeline without Kafka's transaction. It waits for nothing but Redis, and that briefly."""

    def __init__(
        self,
        decider: Callable[[], Decider],
        redis: RedisLink,
        tokens: Tokens,
        rates: Callable[[], Rates],
        fallback: Fallback,
        review_window: int,
    ) -> None:
        self._decider, self._redis, self._rates, self._review_window = decider, redis, rates, review_window
        self._decoder = lru_cache(2)(partial(Decoder.of, tokens=tokens))
        self._fallback, self._limits = fallback, dict[str, float]()
        self._recent, self._remembered = Recent(), OrderedDict[str, Answer]()

    def answer(self, bodies: Sequence[bytes], *, with_model: bool) -> list[Answer | Problem]:
        decider, now = self._decider(), clock.now()
        records = [Received(None, body, {}, now, "", 0, place) for place, body in enumerate(bodies)]
        arrivals = self._decoder(decider.decoding).decode(records)
        outcomes: dict[int, Answer | Problem] = {
            one.record.offset: Problem.of(one) for one in arrivals.dead_letters
        }
        if arrivals.records:
            answers = self._answer(arrivals, decider, with_model)
            outcomes.update(zip(arrivals.offsets.tolist(), answers, strict=True))
        return [outcomes[place] for place in range(len(bodies))]

    def look_up(self, transaction_id: str) -> bytes | Problem:
        (key,) = keys_of_ids([transaction_id])
        if (own := self._remembered.get(key)) and not own.record:
            return own.decision
        if (state := self._read({CLAIMS: [key]})) is None:
            return NO_REDIS
        claim = Claim.of(state[CLAIMS][key]) if state[CLAIMS] else None
        if not claim or claim.state == BACKFILL:
            return UNKNOWN_ID
        return (claim.state != UNRECORDED and self._decision_of(claim)) or BEING_DECIDED

    def confirm(self, recorded: Sequence[tuple[Answer, Outgoing]]) -> None:
        """Tell other replicas that these answers need not be recorded again."""
        bids = [
            Claim(one.token, one.fingerprint, RECORDED, one.token, sent.header).bid for one, sent in recorded
        ]
        keys = [one.key for one, _ in recorded]
        if store := self._redis.store:
            try:
                store.claim(keys, bids, LIFETIME)
                return
            except OutageError as outage:
                self._redis.lose(outage)
        self._redis.unclaimed.extend(zip(keys, bids, strict=True))

    def _answer(self, arrivals: Arrivals, decider: Decider, with_model: bool) -> list[Answer | Problem]:
        keys, prints = keys_of_ids(arrivals.transactions.ids.tolist()), fingerprints(arrivals.transactions)
        arrivals = replace(
            arrivals, transactions=convert(arrivals.transactions, decider.contract, self._rates())
        )
        profiles = profiles_of(decider.contract)
        state = self._read(
            with_logs(profiles.wanted(arrivals.transactions), profiles.traffic) | {CLAIMS: keys}
        )

        firsts: dict[str, Answer | Claim] = {}
        is_new = np.zeros(len(keys), bool)
        for key, row in {key: row for row, key in reversed(list(enumerate(keys)))}.items():
            claim = Claim.of(state[CLAIMS][key]) if state and key in state[CLAIMS] else None
            if first := self._remembered.get(key) or (claim if claim and claim.state != BACKFILL else None):
                firsts[key] = first
            else:
                is_new[row] = True
        if is_new.any():
            if state is not None:
                add_pending(state, profiles.traffic)
            new = arrivals if is_new.all() else arrivals.only(is_new, [])
            scored = self._decide(new, decider, self._redis.trusted(state, decider), with_model)
            firsts |= self._claim(
                new, [keys[row] for row in is_new.nonzero()[0]], prints[is_new], scored, decider
            )
        rows = enumerate(zip(keys, prints.tolist(), strict=True))
        return [
            self._repeat(firsts[key], key, fingerprint, arrivals, row) for row, (key, fingerprint) in rows
        ]

    def _decide(self, new: Arrivals, decider: Decider, state: State | None, with_model: bool) -> Scored:
        if with_model:
            scored = decider.decide(new.transactions, new.sent_at, new.live, state, self._recent)
        else:
            if (version := decider.bundle.version) not in self._limits:
                self._limits = {version: self._fallback.limit_for(decider.bundle)}
            scored = decider.fall_back(
                new.transactions, new.sent_at, state, self._recent, self._limits[version]
            )
            metrics.SHED.inc(len(new.records))
        self._recent = scored.recent
        counts.count_decisions(scored.decisions)
        counts.show_incidents(scored.recent.feed)
        return scored

    def _claim(
        self, new: Arrivals, keys: list[str], prints: Ints, scored: Scored, decider: Decider
    ) -> dict[str, Answer | Claim]:
        """The new answers, or the claims of those who were faster."""
        records = decision_records(new, scored.decisions, int(new.sent_at[0]), self._review_window)
        decisions = [decision or b"" for _, _, decision, _ in records]
        answers = [
            Answer(key, one.fingerprint, decisions[row], one.token, _outgoing(new, row, encode(one)))
            for row, (key, one) in enumerate(
                zip(keys, served_of(scored, decider.contract.derived, decisions, prints), strict=True)
            )
        ]
        lost = {}
        if store := self._redis.store:
            bids = [
                Claim(a.token, a.fingerprint, UNRECORDED, a.token, a.record.header).bid
                for a in answers
                if a.record
            ]
            pending = list(entries_of(scored.updates, [one.token for one in answers]))
            try:
                lost = store.claim(keys, bids, LIFETIME, pending=pending) or {}
            except OutageError as outage:
                self._redis.lose(outage)
        won = {one.key: one for row, one in enumerate(answers) if row not in lost}
        self._remembered.update(won)
        while len(self._remembered) > REMEMBERED:
            self._remembered.popitem(last=False)
        return {**won, **{keys[row]: Claim.of(claim) for row, claim in lost.items()}}

    def _repeat(
        self, first: Answer | Claim, key: str, fingerprint: int, arrivals: Arrivals, row: int
    ) -> Answer | Problem:
        """The first answer to an id, if this request is the same as that one."""
        if fingerprint != first.fingerprint and any(differences(fingerprint, first.fingerprint)):
            return CONFLICT
        if isinstance(first, Answer):
            return first
        if not (decision := self._decision_of(first)):
            return BEING_DECIDED
        record = _outgoing(arrivals, row, first.answer) if first.state == UNRECORDED else None
        return Answer(key, first.fingerprint, decision, first.token, record, is_foreign=True)

    def _decision_of(self, claim: Claim) -> bytes | None:
        if claim.answer:
            return bytes(served.decision) if (served := served_from(claim.answer)) else None
        state = self._read({ANSWERS: [block := block_of(claim)]})
        return answer_in(state[ANSWERS].get(block, b""), claim) if state else None

    def _read(self, wanted: dict[str, Sequence[str]]) -> State | None:
        if store := self._redis.store:
            try:
                return store.read(wanted)[0]
            except OutageError as outage:
                self._redis.lose(outage)
        return None


def _outgoing(arrivals: Arrivals, row: int, header: bytes) -> Outgoing:
    return Outgoing(
        arrivals.proper_keys[row], arrivals.redaction.value(arrivals.records[row].value or b""), header
    )
