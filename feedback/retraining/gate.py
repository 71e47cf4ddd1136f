"""The promotion gate: a challenger serves only if it beats the champion on later labels, new to both."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...arrays import Bools, Texts
from ...models.bundle import Bundle, Contract, Origin
from ...models.cascade.distillation import distil
from ...models.data.examples import Examples
from ...models.ensemble.model import Model, Predictor
from ...models.hardware import Hardware
from ...models.policy.policy import Policy
from ...models.policy.reasons import Reason, Trait
from ...models.policy.traffic import SAMPLE_ROWS, Traffic
from ...models.training.recipes import Recipe
from ...stream.codecs.scored import OF_THE_POLICY, of_a_sound_feed, read_inputs, scored_inputs, without_rules
from ...stream.feed.monitor import ceiling
from ...stream.feed.symptoms import feed_with_gaps, frequencies
from ...stream.feed.validation import forced_reviews
from ...stream.profiles.derivation import model_inputs, narrowed
from ..labels.delays import Delays
from ..labels.reject_inference import IMPUTED
from ..labels.weights import training_set
from ..ledger.ledger import Ledger, Snapshot, texts
from ..ledger.rederivation import inputs_of
from .comparison import Comparison
from .contest import FEWEST_FRAUDS, HELD_OUT, Contest
from .registry import Kind, Registry, Scores
from .trial import STOPS, Routes, surge_of

LATEST_ROWS = 60_000
"""Of the traffic, from which a winner is distilled."""


@dataclass(frozen=True)
class Ruling:
    """The gate's result: its kind, the reason in words, the scores, and the bundle of a winner."""

    kind: Kind
    finding: str
    scores: Scores | None = None
    winner: Bundle | None = None


@dataclass(frozen=True, kw_only=True)
class Gate:
    """A champion/challenger test on a ledger snapshot, split by time into training and held-out rows."""

    champion: Bundle
    contract: Contract
    """The challenger's: the champion's, perhaps `extended`."""
    policy: Policy
    snapshot: Snapshot
    rows: pd.DataFrame
    """The weighed facts of `examples`."""
    examples: Examples
    cards: Texts
    complaints: Delays
    latest: pa.Table
    """Without broken and excessive payments, which a winner would otherwise take for usual."""
    judged: Bools
    later: Bools
    """All rows from the first that is judged on. The challenger must not see them."""

    @classmethod
    def of(
        cls,
        ledger: Ledger,
        registry: Registry,
        snapshot: Snapshot,
        champion: Bundle,
        shared_until: int = -1,
        contract: Contract | None = None,
    ) -> Self:
        """Read the gate's rows from the ledger.

        `shared_until` is the time up to which the challenger's starting weights have learned from it.
        """
        contract, withdrawn = contract or champion.contract, registry.read().withdrawn
        with ledger.held():
            rows, inputs, complaints = training_set(
                ledger, snapshot, contract, impute=True, withdrawn=withdrawn
            )
            entries = np.arange(snapshot.rows - LATEST_ROWS, snapshot.rows)
            latest = without_rules(inputs_of(ledger, entries, contract, OF_THE_POLICY))
        features = scored_inputs(inputs, contract)
        types = texts(rows.fraud_type)
        unshared = (rows.time > shared_until).to_numpy()
        judged, later = (part & unshared for part in held_out(rows, champion.origin))
        return cls(
            champion=champion,
            contract=contract,
            policy=registry.policy(),
            snapshot=snapshot,
            rows=rows,
            examples=Examples(features, rows.is_fraud.to_numpy(), rows.weight.to_numpy(), types),
            cards=inputs["card_id"].to_numpy(),
            complaints=complaints,
            latest=latest.filter(of_a_sound_feed(latest)).filter(pc.field("amount") <= ceiling(champion)),
            judged=judged,
            later=later,
        )

    @property
    def held_out(self) -> Examples:
        return replace(self.examples[self.judged], weights=self.rows.share.to_numpy()[self.judged])

    @property
    def fresh(self) -> Bools:
        """The rows after the time up to which the champion knew most of what there was to know."""
        origin, settled = self.champion.origin, float(self.champion.origin.seen_until)
        if origin.known_at is not None:
            settled = min(settled, origin.known_at - (self.complaints.quantile(0.75) or 0))
        return (self.rows.time > settled).to_numpy()

    def lack(self, part: Bools, use: str) -> str | None:
        """In words, if these rows have too few frauds or genuine payments for this `use`."""
        is_fraud, part = self.examples.is_fraud, part & (self.rows.source != IMPUTED).to_numpy()
        frauds, genuine = int((part & is_fraud).sum()), int((part & ~is_fraud).sum())
        if min(frauds, genuine) >= FEWEST_FRAUDS:
            return None
        hint = "" if self.complaints.is_known else ", and too few complaints to tell what silence means"
        return f"only {frauds:,} new frauds and {genuine:,} genuine payments {use}{hint}"

    def rule(
        self,
        training_rows: Bools,
        recipe: Recipe,
        begin: Callable[[], Model | None],
        finish: Callable[[Model], Model],
        hardware: Hardware,
    ) -> Ruling:
        """Train a challenger and judge it against the champion.

        `begin` makes the challenger without the `later` rows, and `finish` a winner with them. Without a
        challenger, the champion stays.
        `training_rows` must hold enough labels to learn from.
        """
        if lack := self.lack(training_rows & ~self.later, "to learn from") or self.lack(
            self.judged, "to judge by"
        ):
            return Ruling("postponed", lack)
        if not len(self.latest):
            return Ruling("postponed", "all the latest payments came from a broken feed")
        if not (begun := begin()):
            return Ruling("rejected", "the champion alone does better than any blend")
        test = self.held_out
        comparison = Comparison.of(self.rows[self.judged], self.cards[self.judged], self.policy)
        inputs = narrowed(test.features, self.champion.contract)
        contest = Contest(self.champion.model, inputs, test, comparison, hardware)
        finding, scores, winner = contest.outcome(begun, finish, calibrate=bool(recipe.validation))
        if not winner:
            return Ruling("rejected", finding, scores)
        bundle = self._bundled(winner, recipe, hardware)
        recent = self.latest[-SAMPLE_ROWS:]
        routes, usual = (Routes.of(model, recent, self.policy, hardware) for model in (bundle, self.champion))
        for action in STOPS:
            if surge := surge_of(action, routes.taking(action), usual.taking(action), scores.share(action)):
                return Ruling("rejected", f"{finding}, but on the latest traffic {surge}", scores)
        return Ruling("waiting", finding, scores, bundle)

    def _bundled(self, winner: Model, recipe: Recipe, hardware: Hardware) -> Bundle:
        champion, contract = self.champion, self.contract
        batch, derived = read_inputs(latest := self.latest.sort_by("timestamp"), contract)
        inputs = model_inputs(batch, derived, contract)
        forced = forced_reviews(batch, contract, champion.completeness, champion.novelty)
        reasons = latest["reason"].to_numpy()  # of a sound feed, so `degraded` only lacked its profiles
        forced |= np.isin(reasons, Reason.having(Trait.FORCED)) & (reasons != Reason.DEGRADED.value)
        prediction = Predictor(winner, hardware).predict(inputs[-SAMPLE_ROWS:])
        return replace(
            champion,
            model=winner,
            contract=contract,
            learner=champion.learner if contract == champion.contract else None,
            origin=self._origin(recipe),
            usual=Traffic.of(prediction, batch.amounts[-SAMPLE_ROWS:], forced[-SAMPLE_ROWS:]),
            frequencies=frequencies(feed_with_gaps(batch, contract, winner.vocabulary), derived, contract),
            distilled=distil(winner, inputs[~forced], batch.amounts[~forced], hardware=hardware),
        )

    def _origin(self, recipe: Recipe) -> Origin:
        before, rows = self.champion.origin, self.rows
        return replace(
            before,
            recipe=recipe.name,
            rows=len(rows),
            frauds=int((rows.label == 1).sum()),
            last_time=max(before.last_time, int(rows.time.max())),
            seen_until=int(
                rows.time[rows.source != "investigator"].to_numpy().max(initial=before.seen_until)
            ),
            known_at=self.snapshot.at,
            parent=self.champion.version,
        )


def held_out(rows: pd.DataFrame, champion: Origin) -> tuple[Bools, Bools]:
    """The rows that the gate judges on, and all from their start on, which the challenger must not see."""
    had_verdict = rows.first_heard <= (champion.known_at or -1)
    unseen = ((rows.time > champion.seen_until) & ~had_verdict & (rows.share > 0)).to_numpy()
    if not unseen.any():
        return unseen, unseen
    start = np.quantile(rows.time[unseen], 1 - HELD_OUT, weights=rows.share[unseen], method="inverted_cdf")
    later = (rows.time >= start).to_numpy()
    return unseen & later, later
