import numpy as np
import pytest

from dubio.models.metrics.bootstrap import bootstrap
from dubio.models.metrics.counting import ratio

VALUES = np.random.default_rng(0).normal(size=400)


def interval(values, groups, seed=0):
    return bootstrap(lambda weights: {"mean": np.average(values, weights=weights)}, groups, seed=seed)["mean"]


def test_the_interval_of_a_mean_is_the_textbook_one():
    margin = 1.96 * VALUES.std() / np.sqrt(400)
    expected = VALUES.mean() - margin, VALUES.mean() + margin
    assert interval(VALUES, np.full(400, -1)) == pytest.approx(expected, abs=0.15 * margin)


def test_copies_within_a_group_add_no_evidence():
    groups = np.arange(400)
    assert interval(VALUES.repeat(9), groups.repeat(9)) == pytest.approx(interval(VALUES, groups))


def test_the_seed_alone_decides_the_interval():
    groups = np.arange(400)
    assert interval(VALUES, groups, 1) == interval(VALUES, groups, 1) != interval(VALUES, groups, 2)


def test_one_group_gives_no_interval():
    assert interval(VALUES, np.zeros(400, dtype=int)) is None


def test_undefined_resamples_are_left_out():
    def measure(weights):
        return {"sometimes": ratio(weights[0], weights[0]), "never": None}

    assert bootstrap(measure, np.arange(5)) == {"sometimes": (1, 1), "never": None}
