"""Planted scores and planted ledgers, against what the gate rules."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score

from dubio.feedback.retraining.comparison import Comparison, shortfall_of
from dubio.feedback.retraining.gate import Gate
from dubio.feedback.retraining.job import Job, retrain
from dubio.feedback.retraining.registry import Registry
from dubio.models.ensemble.uncertainty import Prediction
from dubio.models.hardware import CPU
from dubio.models.policy.policy import Policy
from dubio.models.training import fine_tuning
from dubio.models.training.recipes import DEFAULT, PAPER
from dubio.offline.reading import read_history
from dubio.stream.feed.monitor import ceiling
from tests.feedback.ledgers import as_scored, backfill

ROWS = 3000


def comparison(is_fraud, amounts=50.0, cards=None):
    rows = pd.DataFrame({"is_fraud": is_fraud, "share": 1.0, "amount": amounts, "source": "chargeback"})
    cards = np.full(len(rows), None) if cards is None else cards
    return Comparison.of(rows.assign(entry=rows.index), cards, Policy(0, "expected-loss"))


def scored(signal):
    """Calibrated, for a signal of unit noise that 2% of frauds shift by 2.5."""
    probability = expit(2.5 * (signal - 1.25) + np.log(0.02))
    return Prediction(probability, np.zeros(len(signal)), np.zeros(len(signal)))


@pytest.mark.parametrize("run", [1, 5], ids=["single frauds", "runs on a card"])
def test_a_challenger_that_is_no_better_wins_at_most_one_of_twenty(run):
    cards, is_fraud = np.arange(ROWS) // run, np.arange(ROWS) < 70
    wins = higher = 0
    for seed in range(20):
        shared, *own = np.random.default_rng(seed).normal(size=(3, ROWS))[:, cards]
        champion, challenger = (scored(2.5 * is_fraud + 0.8 * shared + 0.6 * noise) for noise in own)
        scores = comparison(is_fraud, cards=cards).scores(champion, challenger)
        wins, higher = wins + (not shortfall_of(scores)), higher + (scores.challenger > scores.champion)
    assert wins <= 1 < 5 < higher


def test_a_better_challenger_wins_unless_its_actions_cost_more():
    is_fraud, large = np.arange(ROWS) < 70, np.arange(ROWS) < 3
    noise = np.random.default_rng(0).normal(size=ROWS)
    champion, challenger = scored(noise + 2 * is_fraud + 5 * large), scored(noise + 4 * (is_fraud & ~large))
    scores = comparison(is_fraud).scores(champion, challenger)
    assert scores.challenger == pytest.approx(average_precision_score(is_fraud, challenger.probability))
    assert shortfall_of(scores) is None

    amounts = np.where(large, 3000.0, 50)
    scores, p = comparison(is_fraud, amounts).scores(champion, challenger), challenger.probability
    declined = p * (amounts + 15) > (1 - p) * (amounts / 10 + 5)
    assert scores.challenger_cost == pytest.approx(
        (amounts + 15)[is_fraud & ~declined].sum() + (amounts / 10 + 5)[declined & ~is_fraud].sum()
    )
    assert shortfall_of(scores) == "it costs more"


@pytest.mark.parametrize("recipe", [DEFAULT, PAPER], ids=lambda recipe: recipe.name)
def test_a_model_is_retrained_by_its_own_recipe(recipe, ledger, bundle, attack_file, tmp_path, monkeypatch):
    followed = []

    class Idle(fine_tuning.Optimiser):
        def run(self, rows):
            followed.append((self._recipe, self._enrichment != 1, len(self._targets) > self._real))

    monkeypatch.setattr(fine_tuning, "Optimiser", Idle)
    registry = Registry(tmp_path / "models")
    registry.adopt(replace(bundle, origin=replace(bundle.origin, recipe=recipe.name)), "")
    backfill(ledger, read_history([attack_file])[-8000:], bundle)
    job = Job(champion=registry.read().champion, snapshot=ledger.snapshot(), seed=0, reason="")
    assert retrain(job, ledger, registry, CPU).kind == "rejected"  # for it has learned nothing
    # The paper neither draws frauds more often, nor has a teacher.
    assert followed == [(recipe, recipe is DEFAULT, recipe is DEFAULT)]


def test_a_huge_payment_and_a_broken_feed_do_not_become_a_winner_s_idea_of_usual(
    ledger, bundle, attack_file, tmp_path
):
    history = read_history([attack_file])[-8000:]
    place, amounts = np.arange(len(history)), history.transactions.amounts
    amounts = np.select([place == 3000, place >= 7000], [1e6, amounts * 100], amounts)
    sent = replace(history, transactions=replace(history.transactions, amounts=amounts))
    ledger.scored.append(as_scored(sent, bundle, live_from=2000), {}, int(history.transactions.times[-1]))
    gate = Gate.of(ledger, Registry(tmp_path / "models"), ledger.snapshot(), bundle)
    kept = gate.latest["amount"].to_numpy()
    assert 6990 < len(kept) < 7030
    assert kept.max() <= ceiling(bundle) < 1e6
