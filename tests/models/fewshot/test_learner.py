from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.data.features import Schema
from dubio.models.fewshot.episodes import MEMBERS, WAYS, Episodes
from dubio.models.fewshot.losses import draw_negatives, relation_loss, tuplet_loss
from dubio.models.fewshot.prototypes import Background
from dubio.models.fewshot.training import Practice, fit_learner


def test_the_tuplet_loss_is_the_mean_hinge_over_the_negatives():
    to_positive, to_negatives = torch.tensor([0.2, 1.0]), torch.tensor([[0.3, 2.0], [0.5, 1.4]])
    assert tuplet_loss(to_positive, to_negatives).item() == pytest.approx((0.4 + 0 + 1.0 + 0.1) / 4)


def test_the_relation_loss_is_the_squared_error_of_the_sigmoid():
    logits = torch.tensor([[0.0, np.log(3)]])
    assert relation_loss(logits, torch.tensor([[True, False]])).item() == pytest.approx(0.5**2 + 0.75**2)


def test_mining_takes_the_semi_hard_negatives_and_never_a_row_of_the_same_kind():
    to_all, to_positive = torch.tensor([[0.5, 1.1, 1.2, 1.3, 3.0]] * 50), torch.ones(50)
    is_negative = torch.tensor([[True, True, False, True, True]] * 50)
    mined, random = (draw_negatives(to_positive, to_all, is_negative, 2, mining) for mining in (True, False))
    assert mined.unique().tolist() == pytest.approx([1.1, 1.3])
    assert random.unique().tolist() == pytest.approx([0.5, 1.1, 1.3, 3.0])


def test_a_difference_counts_for_less_where_the_traffic_varies_anyway():
    traffic = torch.randn(20_000, 10, generator=torch.manual_seed(0)) * torch.tensor([10.0] + [1] * 9)
    prototypes = Background(traffic).prototypes(torch.tensor([[5.0, 5] + [0] * 8]))
    wide, narrow = prototypes.directions[0, :2].tolist()
    floor = 2 * 10.9
    assert narrow / wide == pytest.approx((100 + floor) / (1 + floor), rel=0.1)
    assert prototypes.alignment(traffic).std().item() == pytest.approx(1, rel=1e-3)


def test_an_episode_holds_members_of_each_kind_and_mostly_bystanders_of_none(examples):
    episode = Episodes(examples, np.random.default_rng(0)).draw()
    members = WAYS * MEMBERS
    assert episode.belongs[np.arange(members), np.arange(members) // MEMBERS].all()
    assert episode.belongs[members:].mean() < 0.05


@pytest.mark.parametrize("encoder", ["mlp", "resnet"])
def test_practice_lowers_the_error_on_new_episodes(examples, encoder):
    def error(episodes):
        practice = Practice(episodes=episodes, learning_rate=5e-4, restraint=0)
        learner = fit_learner(examples, encoder, seed=0, practice=practice)
        new = Episodes(examples, np.random.default_rng(1))
        background, total = Background(learner.embed(new.traffic(1000))), 0
        for episode in (new.draw() for _ in range(5)):
            embeddings = learner.embed(episode.features)
            pooled = embeddings[: WAYS * MEMBERS].view(WAYS, MEMBERS, -1)[:, :5].mean(1)
            logits = learner.relate(embeddings, background.prototypes(pooled))
            total += relation_loss(logits, torch.tensor(episode.belongs))
        return total

    assert error(25) < 0.97 * error(0)


@pytest.mark.parametrize("encoder", ["mlp", "resnet"])
def test_an_embedding_does_not_depend_on_its_batch(examples, encoder):
    learner = fit_learner(examples, encoder, seed=0, practice=Practice(episodes=2))
    together, alone = learner.embed(examples.features[:1500]), learner.embed(examples.features[1234:1235])
    torch.testing.assert_close(together[1234:1235], alone, atol=1e-4, rtol=0)


def test_the_day_of_the_week_changes_no_embedding(examples):
    features = replace(examples.features, schema=Schema(("signal", "day_of_week", "sometimes"), ("channel",)))
    learner = fit_learner(replace(examples, features=features), "mlp", seed=0, practice=Practice(episodes=2))
    next_day, stronger = (
        replace(features[:9], numeric=features.numeric[:9] + step) for step in np.eye(3)[[1, 0]]
    )
    assert learner.embed(next_day).equal(learner.embed(features[:9]))
    assert not learner.embed(stronger).equal(learner.embed(features[:9]))


def test_the_spelling_of_a_truth_value_changes_no_embedding(learner, examples):
    features = examples.features[:1]
    yes, true, no = (
        learner.inputs(replace(features, categorical=np.full_like(features.categorical, word)))
        for word in ("Y", "true", "N")
    )
    assert torch.equal(yes, true)
    assert not torch.equal(yes, no)


def test_only_known_types_teach_which_inputs_matter(examples):
    typed = replace(examples, fraud_types=np.where(examples.is_fraud, "skimming", None))
    untrained, without, with_types = (
        fit_learner(rows, "mlp", seed=0, practice=Practice(episodes=episodes)).encoder
        for rows, episodes in ((examples, 0), (examples, 10), (typed, 10))
    )
    assert (without.input_weights == 1).all()
    assert with_types.input_weights.max() > 1.05
    assert with_types.straight.weight.equal(untrained.straight.weight)
