"""A bank as a participant in federated learning, backed by its ledger and its model registry."""

import logging
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate

import msgspec

from ...documents import Document, read_document, write_document
from ...errors import ServiceError
from ...infra.settings import Settings
from ...models.bundle import Bundle
from ...models.data.examples import Examples
from ...models.ensemble.model import Model
from ...models.federated.averaging import Update, Weights
from ...models.federated.blending import blended, choose_blend
from ...models.federated.columns import Columns
from ...models.federated.local_training import LocalTraining
from ...models.federated.spec import Charter
from ...models.hardware import CPU, Hardware
from ...models.training.fine_tuning import update
from ...models.training.recipes import DEFAULT, RECIPES
from ...stream.profiles.derivation import narrowed
from ..ledger.ledger import NOTHING, Ledger, Snapshot
from ..retraining.contest import FEWEST_FRAUDS
from ..retraining.gate import Gate, Ruling
from ..retraining.registry import Event, Registry

BY = "federation"
MOST_UPDATES = 3
"""On the same labels. Each one tells a coordinator that chooses the weights more about the rows."""

_log = logging.getLogger("dubio.federation")


class Standing(Document, frozen=True, kw_only=True):
    """A bank's stored progress in one federation: the labels used, and the rounds sent and judged."""

    spent: Snapshot = NOTHING
    """The labels up to here have been in a round."""
    sent: tuple[int, Snapshot] | None = None
    """The round of its latest update. Until a result of that round or a later one comes, nothing is spent."""
    updates: int = 0
    """Since labels were last spent."""
    all_updates: int = 0
    shared_until: int = -1
    """The gate must not judge by rows up to this time, for the shared weights have learned from them."""
    judged: int = 0
    postponed: tuple[int, Snapshot] | None = None


class Bank:
    """The `Participant` that trains on a bank's ledger, and puts each round's result through its gate.

    It runs beside the feedback service, which announces whatever this promotes.
    """

    def __init__(
        self,
        settings: Settings,
        charter: Charter,
        *,
        least_labels: int = 1000,
        founding_rounds: int = 0,
        automatic_promotion: bool = True,
        hardware: Hardware = CPU,
    ) -> None:
        self._charter, self._least_labels, self._hardware = charter, least_labels, hardware
        self._founding_rounds, self._automatic_promotion = founding_rounds, automatic_promotion
        self._ledger, self._registry = Ledger(settings.ledger), Registry(settings.registry)
        self._file = self._registry.folder / f"federation-{charter.fingerprint}.json"
        self._standing = read_document(self._file, Standing) if self._file.exists() else Standing()
        if self._registry.read().champion:
            self._champion()

    def is_ready(self) -> bool:
        if not self._has_started():
            return False
        with (ledger := self._ledger).held():
            frauds = accumulate(len(one.filter(one[0])) for one in ledger.new_labels(NOTHING, ["is_fraud"]))
            has_frauds = any(count >= 2 * FEWEST_FRAUDS for count in frauds)
            return has_frauds and (
                self._is_founding()
                or ledger.labels_between(self._standing.spent, ledger.now, verified=True)
                >= self._least_labels
            )

    def contribute(self, number: int, weights: Weights) -> Update:
        gate = self._gate()
        if lack := gate.lack(~gate.later, "to learn from"):
            raise ServiceError(f"This bank sits round {number} out: it has {lack}.")
        columns = Columns(self._charter, gate.contract)
        local_training = self._local_training(gate.champion, columns, number, gate.examples[~gate.later])
        sent = local_training.contribution(columns.inward(weights))

        until = max(self._standing.shared_until, int(gate.rows.time[~gate.later].max()))
        updates, all_updates = self._standing.updates + 1, self._standing.all_updates + 1
        self._note(sent=(number, gate.snapshot), updates=updates, all_updates=all_updates, shared_until=until)
        if self._standing.updates >= MOST_UPDATES:
            self._note(spent=gate.snapshot, updates=0)
        # The count is close to the bank's volume of payments, which two digits tell well enough.
        return Update(columns.outward(sent.weights), int(float(f"{sent.labels:.2g}")))

    def wants(self, number: int) -> bool:
        standing = self._standing
        if number == standing.judged or not self._has_started():
            return False
        with self._ledger.held():
            return standing.postponed != (number, self._ledger.snapshot())

    def receive(self, number: int, weights: Weights) -> None:
        standing, gate = self._standing, self._gate()
        if standing.sent and standing.sent[0] <= number:
            self._note(spent=standing.sent[1], sent=None, updates=0)
        ruling = self._adapt(gate, number, weights)
        event = Event(
            kind=ruling.kind,
            version=self._registry.add(ruling.winner) if ruling.winner else None,
            by=BY,
            why=f"Adapted round {number}: {ruling.finding}.",
            snapshot=gate.snapshot,
            scores=ruling.scores,
        )
        is_repeat = ruling.kind == "postponed" and standing.postponed and standing.postponed[0] == number
        if not is_repeat:
            _log.info("%s", self._registry.settle(event, gate.champion.version, self._automatic_promotion))
        if ruling.kind == "postponed":
            self._note(postponed=(number, gate.snapshot))
        else:
            self._note(judged=number)

    def _adapt(self, gate: Gate, number: int, shared: Weights) -> Ruling:
        columns, hardware = Columns(self._charter, gate.contract), self._hardware
        weights = columns.inward(shared)
        local_training = partial(self._local_training, gate.champion, columns, number)
        of_all_rows = cache(lambda: local_training(gate.examples))
        own, own_members = gate.champion.model, None

        def begin() -> Model | None:
            nonlocal own_members
            adapted = local_training(gate.examples[~gate.later]).adapted_model(weights)
            own_members = choose_blend(own, adapted, gate.held_out, hardware)
            return None if own_members is None else blended(own, adapted, own_members)

        def finish(_: Model) -> Model:
            # A promotion puts off the next retraining, so the bank's own members catch up here.
            rows = replace(gate.examples, features=narrowed(gate.examples.features, gate.champion.contract))
            recipe = RECIPES[gate.champion.origin.recipe]
            latest = update(own, rows, gate.fresh, recipe, number, hardware) if own_members else own
            return blended(latest, of_all_rows().adapted_model(weights), own_members or 0)

        ruling = gate.rule(~gate.later, DEFAULT, begin, finish, hardware)
        if own_members is not None:
            kept = f"keeping {own_members} of its own members in {self._charter.layout.members}"
            ruling = replace(ruling, finding=f"{kept}, {ruling.finding}")
        if not ruling.winner:
            return ruling
        learner = of_all_rows().adapted_learner(weights)
        if not learner.is_sound(gate.examples.features[gate.judged]):
            return Ruling("rejected", f"{ruling.finding}, but its few-shot learner is broken", ruling.scores)
        return replace(ruling, winner=replace(ruling.winner, learner=learner))

    def _local_training(self, champion: Bundle, columns: Columns, seed: int, rows: Examples) -> LocalTraining:
        return LocalTraining(columns.charter, rows, seed, self._hardware, RECIPES[champion.origin.recipe])

    def _is_founding(self) -> bool:
        """Until the first result, with updates to spare for rounds that come to nothing."""
        standing = self._standing
        return (
            not (standing.judged or standing.postponed) and standing.all_updates < 2 * self._founding_rounds
        )

    def _has_started(self) -> bool:
        return self._ledger.exists and self._registry.read().champion is not None

    def _champion(self) -> Bundle:
        champion = self._registry.load(self._registry.read().champion or "")
        self._charter.require_match(champion.contract)
        return champion

    def _gate(self) -> Gate:
        with self._ledger.held():
            snapshot = self._ledger.snapshot()
        champion, until = self._champion(), self._standing.shared_until
        contract = self._charter.contract_for(champion.contract)
        return Gate.of(self._ledger, self._registry, snapshot, champion, until, contract)

    def _note(self, **changes: object) -> None:
        self._standing = msgspec.structs.replace(self._standing, **changes)
        write_document(self._file, self._standing)
