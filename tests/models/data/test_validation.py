import numpy as np

from dubio.models.data.features import Features, Schema
from dubio.models.data.validation import Completeness, Novelty


def features(numeric):
    numeric = np.array(numeric, dtype=np.float32)
    return Features(
        Schema(tuple(map(str, range(numeric.shape[1])))), numeric, np.empty((len(numeric), 0), object)
    )


def test_a_rescaled_or_scrambled_feed_is_unfamiliar_and_a_clean_one_is_not():
    rng = np.random.default_rng(0)
    past, future = rng.lognormal(size=(2, 20_000, 12)) * 10.0 ** np.arange(-4, 8)
    novelty = Novelty.fit(features(past))
    assert novelty.unfamiliar(features(future)).mean() < 0.005
    assert novelty.unfamiliar(features(future * np.tile([1000, 1, 1], 4))).mean() > 0.99
    assert novelty.unfamiliar(features(future[:, ::-1])).all()


def test_one_value_a_little_past_its_range_is_familiar():
    novelty = Novelty.fit(features(np.arange(1, 101)[:, None]))
    assert novelty.unfamiliar(features([[200], [np.nan], [100_000]])).tolist() == [False, False, True]


def test_lacking_a_feature_that_training_always_had_is_incomplete():
    completeness = Completeness.fit(features([[1, 1], [1, np.nan]]))
    assert completeness.incomplete(features([[1, np.nan], [np.nan, 1]])).tolist() == [False, True]


def test_lacking_far_more_features_than_usual_is_incomplete():
    completeness = Completeness.fit(features(np.where(np.eye(9), np.nan, 1)))  # one gap in each row
    rows = [[np.nan] * gaps + [1] * (9 - gaps) for gaps in (0, 3, 4, 9)]
    assert completeness.incomplete(features(rows)).tolist() == [False, False, True, True]
