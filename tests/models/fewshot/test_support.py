from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.errors import InputError
from dubio.models.fewshot.storage import load_support, save_support
from dubio.models.fewshot.support import Cases, gather_support, worth_keeping
from tests.models.conftest import draw


def planted(rows, seed, *, noise=None, channel=None):
    """Ordinary rows but for one trait, which has nothing to do with the fraud that the learner has seen."""
    features = draw(rows, seed)[0]
    if noise:
        features.numeric[:, 1] = noise + features.numeric[:, 1] / 10
    return replace(features, categorical=np.full((rows, 1), channel, object)) if channel else features


@pytest.fixture
def support_of(learner, future):
    def gather(*groups, share=0.01, stopped=None):
        names = [
            (f"{kind}-{n}", kind if typed else None) for kind, typed, rows in groups for n in range(len(rows))
        ]
        ids, types = np.array(names, object).T
        embeddings = [learner.embed(rows) for *_, rows in groups]
        cases = Cases(ids, types, torch.cat(embeddings))
        missed, traffic = (types != stopped) | (stopped is None), learner.embed(future[0])
        return gather_support(learner, "v", cases, missed, traffic, np.ones(5000, bool), share)

    return gather


@pytest.mark.parametrize("trait", [{"noise": 3.3}, {"channel": "never seen"}], ids=["number", "category"])
def test_ten_cases_find_their_like_within_the_share_of_reviews(learner, support_of, trait):
    support = support_of(("new", True, planted(10, 2, **trait)))
    assert len(support.resemblances(learner, planted(200, 3, **trait))) > 180
    assert len(support.resemblances(learner, draw(20_000, 4)[0])) < 0.015 * 20_000


@pytest.mark.parametrize(("share", "reviews"), [(0, 0), (0.002, 10), (0.01, 50)])
def test_the_threshold_spends_the_share_on_the_traffic_that_it_was_fitted_to(
    learner, support_of, future, share, reviews
):
    support = support_of(("ordinary", True, planted(10, 2, noise=1.5)), share=share)
    assert len(support.resemblances(learner, future[0])) == reviews


def test_reviews_go_to_the_kind_that_the_policy_misses(learner, support_of, future):
    def reviews(stopped):
        kinds = ((name, True, planted(10, 2, noise=noise)) for name, noise in (("high", 2), ("low", -2)))
        found = support_of(*kinds, stopped=stopped).resemblances(learner, future[0])
        return [one.fraud_type for one in found.values()]

    assert set(reviews(None)) == {"high", "low"}
    assert (reviews("high"), reviews("low")) == (["low"] * 50, ["high"] * 50)


@pytest.mark.parametrize("rows", [7, 2000])
def test_screening_drops_no_row_that_scores_above_the_threshold(learner, support_of, future, rows):
    support = support_of(*((str(noise), True, planted(10, 2, noise=noise)) for noise in (1.5, -2)))
    features = future[0][:rows]
    logits = learner.relate(learner.embed(features), support.prototypes).amax(1).numpy()
    for threshold in np.quantile(logits, [0.1, 0.6, 0.97]):
        found = replace(support, threshold=threshold).resemblances(learner, features)
        assert list(found) == np.flatnonzero(logits > threshold).tolist()


def test_traffic_that_has_drifted_towards_the_cases_does_not_overspend(learner):
    cases = Cases(*np.array([("a", "new")] * 10, object).T, learner.embed(planted(10, 2, noise=1.5)))
    traffic = torch.cat([learner.embed(draw(3000, 3)[0]), learner.embed(planted(1000, 4, noise=1.5))])
    support = gather_support(learner, "v", cases, np.ones(10, bool), traffic, np.ones(4000, bool), 0.01)
    assert 0.005 < len(support.resemblances(learner, planted(10_000, 5, noise=1.5))) / 10_000 < 0.02


@pytest.mark.parametrize("typed", [True, False], ids=["by type", "clustered"])
def test_a_resemblance_names_the_nearest_cases_of_its_own_class(learner, support_of, typed):
    high, low = planted(16, 2, noise=3.3), planted(16, 3, noise=-3.3)
    support = support_of(("high", typed, high), ("low", typed, low))
    for kind, rows in (("high", high), ("low", low)):
        (found,) = support.resemblances(learner, rows[5:6]).values()
        assert found.fraud_type == (kind if typed else None)
        assert found.cases[0] == f"{kind}-5"
        assert [case.split("-")[0] for case in found.cases] == [kind] * 3


def test_a_support_set_keeps_the_latest_cases_of_the_latest_types():
    types = np.array(["a"] * 20 + [None] * 300 + [f"type {n}" for n in range(20)], object)
    assert worth_keeping(types).tolist() == [*range(16), *range(20, 212), *range(320, 331)]


def test_a_stored_support_set_finds_the_same_and_damage_is_noticed(learner, support_of, future, tmp_path):
    support = support_of(("new", True, planted(10, 2, noise=2)))
    file = save_support(support, tmp_path)
    assert (
        load_support(file).resemblances(learner, future[0]) == support.resemblances(learner, future[0]) != {}
    )
    file.write_bytes(file.read_bytes()[:-1])
    with pytest.raises(InputError, match="is damaged"):
        load_support(file)
