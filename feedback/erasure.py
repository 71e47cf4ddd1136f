"""Erasing a card, or any other value, from all that Dubio stores.

The erasure is announced first, so that nothing can bring the value back. The ledger comes last, for the rest
is found by its rows. So an erasure that is interrupted is finished by running it again.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from .. import clock
from ..errors import InputError
from ..infra.kafka import clients
from ..infra.kafka.checks import retentions
from ..infra.kafka.topics import Topic, require_topics
from ..infra.settings import Settings
from ..infra.shadow import Shadow
from ..models.bundle import Contract
from ..models.data import profiles
from ..models.data.normalisation import fold
from ..models.data.profiles import CARD, MERCHANT, Entity
from ..stream.erasures import MOST_IDS, Erasure, digest_of, digest_of_id
from ..stream.profiles.derivation import FARTHEST_AHEAD
from ..stream.profiles.engine import profiles_of
from ..stream.profiles.entities import parts_of
from ..stream.profiles.packing import Changes
from ..stream.redaction.tokens import Tokens
from ..stream.rollout.announcements import Announcer, Listener
from ..stream.rules.definitions import ListDefinition
from ..stream.state.answers import ANSWERS, block_of, without_answers
from ..stream.state.claims import CLAIMS, DUPLICATE_WINDOW, SPARE, Claim, keys_of_ids
from ..stream.state.pending import log_of
from ..stream.state.shards import ShardedStore, open_store
from ..stream.state.stores import RedisStore, Store
from .ledger.erasure import Traces
from .ledger.ledger import Ledger
from .ledger.storage.parts import numbers
from .ledger.turns import Turns
from .retraining.registry import Registry
from .review.auth import audit
from .review.db.database import Database, Turn
from .review.db.erasure import Records, without
from .rules import versions
from .updaters.shared_outcomes import erase_from_sums

KINDS = (
    "payments",
    "labels",
    "supplements",
    "daily_sums",
    "profiles",
    "answers",
    "cases",
    "list_entries",
    "mentions",
)
_Redis = RedisStore | ShardedStore


class Subject(NamedTuple):
    """A value as Dubio stores it, and its column."""

    column: str
    value: str

    @classmethod
    def of(cls, column: str, value: str, tokens: Tokens) -> Self:
        """From what a person gave, such as a card number."""
        definition = ListDefinition(name="erased", field=column)
        if (field := definition.of).is_text and (field.name,) not in (CARD, MERCHANT):
            raise InputError(f"{field} is no entity. Name a card, a merchant, or a feature such as a device.")
        return cls(field.name, definition.stored(value, tokens))


@dataclass(frozen=True)
class Report:
    """What an erasure removed, or would remove, and what it leaves."""

    removed: dict[str, int]
    lists: list[str]
    """Those that the values were on."""
    rules: list[str]
    """Those of any version whose text names one of the values. People wrote them, and they are left."""
    kafka: dict[str, int | None]
    """By topic, until when it may hold such records. None if it sets no limit, or does not tell."""


def erase(
    settings: Settings, subjects: Sequence[Subject], by: str, why: str, *, dry_run: bool = False
) -> Report:
    require_topics(settings, Topic.MODELS)
    (ledger := Ledger(settings.ledger)).require()
    why, removed = versions.reason(why), Counter[str]()
    for subject in subjects:
        why = without(subject.value, why)
    with (
        closing(Database(settings)) as database,
        nullcontext() if dry_run else Turns(settings).to_erase(),
        ledger.held() if dry_run else ledger.writing(),
    ):
        with database.reading() as turn:
            traces = [Traces.of(ledger, *subject) for subject in subjects]
            records = [Records.of(turn, *one, own.ids) for one, own in zip(subjects, traces, strict=True)]
            for stored in () if dry_run else records:
                stored.require_settled(turn)
            rules, contracts = _rules_naming(turn, subjects), _contracts(settings, turn)
        stores = _stores(settings)

        for subject, own, stored in zip(subjects, traces, records, strict=True):
            counts = own.counts() + stored.counts()
            if not dry_run:
                _announce(settings, subject, own, stored)
            counts["daily_sums"] = erase_from_sums(ledger, stores, (subject.column,), subject.value, dry_run)
            for store in stores:
                counts["profiles"] += _remove_profiles(store, _keys(subject, store, contracts), dry_run)
                counts["answers"] += _remove_answers(store, own.ids, dry_run)
            if not dry_run:
                with database.writing() as turn:
                    counts["mentions"] = stored.remove(turn)
                    what = f"{subject.column} {digest_of(*subject)[:8]}, with {counts['payments']:,} payments"
                    audit.record(turn, by, "erased", f"{what}. {why}")
                own.remove(ledger)
            removed += counts
        if not dry_run:
            Announcer(settings).support(settings.registry / "support", None)
            ledger.vacuum(at_once=True)
            database.vacuum()

    now, lists = clock.now(), sorted({name for one in records for name in one.lists.values()})
    kafka = {topic: kept and now + kept for topic, kept in retentions(settings).items()}
    return Report({kind: removed[kind] for kind in KINDS}, lists, rules, kafka)


def _announce(settings: Settings, subject: Subject, traces: Traces, records: Records) -> None:
    digest, now = digest_of(*subject), clock.now()
    until = int(numbers(traces.payments["timestamp"]).clip(max=now + FARTHEST_AHEAD).max(initial=now))
    with closing(Listener(settings)) as listener:
        earlier = [one for _, one in sorted(listener.erasures.items()) if one.digest == digest]
    ids = [*traces.supplements["transaction_id"].to_pylist(), *traces.labels["transaction_id"].to_pylist()]
    payments = [*(name for one in earlier for name in one.payments), *map(digest_of_id, ids)]
    cases = [name for one in earlier for name in one.cases]
    cases += [digest_of_id(case.transaction_id) for case in records.cases]
    announcer, lists = Announcer(settings), [tuple(dict.fromkeys(digests)) for digests in (payments, cases)]
    for part, start in enumerate(range(0, max(1, *map(len, lists)), MOST_IDS)):
        some = (digests[start : start + MOST_IDS] for digests in lists)
        announcer.erasure(Erasure(subject.column, digest, until, *some), part)


def _versions(turn: Turn) -> list[versions.Version]:
    return versions.history(turn, versions.current(turn).number)


def _rules_naming(turn: Turn, subjects: Sequence[Subject]) -> list[str]:
    rules = {rule for version in _versions(turn) for rule in version.rulebook.rules}
    texts = ((rule.name, f"{rule.when} {rule.note}") for rule in rules)
    return sorted({name for name, text in texts for one in subjects if without(one.value, text) != text})


def _contracts(settings: Settings, turn: Turn) -> set[Contract]:
    """Of every stored model, with the counters of every rule that there has been."""
    registry, counters, contracts = Registry(settings.registry), set[profiles.Counter](), set[Contract]()
    for rule in {rule for version in _versions(turn) for rule in version.rulebook.rules}:
        with suppress(InputError):
            counters.update(rule.parsed.counters)
    for version in registry.stored():
        with suppress(InputError):
            contracts.add(registry.load(version).contract.counting(sorted(counters, key=repr)))
    return contracts


def _stores(settings: Settings) -> list[_Redis]:
    """The deployment's, and those of its shadows."""
    start, end = f"{settings.prefix}shadow.", f".{Topic.SCORED.value}"
    topics = [
        name for name in clients.cluster(settings).topics if name.startswith(start) and name.endswith(end)
    ]
    shadows = [Shadow.of(settings, name[len(start) : -len(end)]) for name in topics]
    return [open_store(one) for one in (settings, *shadows)] if settings.has_redis else []


def _keys(subject: Subject, store: _Redis, contracts: set[Contract]) -> dict[str, list[str]]:
    """By table, the keys of which the value is the whole or a part. The ledger may have lost them already."""
    entities = {table: entity for one in contracts for entity, own in _tables(one) for table in own}
    keys = {}
    for table, entity in entities.items():
        if (columns := list(map(fold, entity))) == [subject.column]:
            keys[table] = [subject.value]
        elif subject.column in columns:
            names = store.names_with(table, subject.value)
            keys[table] = [name for name in names if subject in zip(columns, parts_of(name), strict=False)]
    return keys


def _tables(contract: Contract) -> Iterator[tuple[Entity, list[str]]]:
    kept = profiles_of(contract)
    yield from ((one.entity, [table, log_of(table)]) for table, one in kept.traffic.items())
    yield from ((one.entity, one.tables) for one in kept.outcomes)


def _remove_profiles(store: Store, keys: dict[str, list[str]], dry_run: bool) -> int:
    state, _ = store.read(keys)
    for table, found in () if dry_run else state.items():
        store.put(table, dict.fromkeys(found, b""))
    return sum(map(len, state.values()))


def _remove_answers(store: Store, ids: list[str], dry_run: bool) -> int:
    """The decisions that are kept for a retry over HTTP. A scorer may add to their block meanwhile."""
    offsets = defaultdict[str, set[int]](set)
    for claim in map(Claim.of, store.read({CLAIMS: keys_of_ids(ids)})[0][CLAIMS].values()):
        offsets[block_of(claim)].add(claim.place[-1])
    blocks = store.read({ANSWERS: list(offsets)})[0][ANSWERS]
    if blocks and not dry_run:
        left = [without_answers(frames, offsets[block]) for block, frames in blocks.items()]
        lifetime = (DUPLICATE_WINDOW + SPARE) // clock.SECOND
        store.write(
            {ANSWERS: Changes(list(blocks), list(blocks.values()), left, [b""] * len(left), lifetime)}, {}, {}
        )
    return sum(len(offsets[block]) for block in blocks)
