import numpy as np
import pytest
from sklearn.calibration import calibration_curve

from dubio.models.metrics.calibration import Bin, Reliability

IS_FRAUD = np.array([False, True, True, False])
PROBABILITY = np.array([0.02, 0.96, 0.38, 0.38])


def test_ece_matches_a_hand_calculation():
    # Two right at a mean confidence of 0.97, and one of two right at 0.62.
    assert Reliability.of_confidence(IS_FRAUD, PROBABILITY).error() == pytest.approx((0.03 + 0.12) / 2)


def test_reliability_bins_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    probability = rng.random(2000)
    is_fraud = rng.random(2000) < probability**2
    right, confidence = (probability > 0.5) == is_fraud, 0.5 + abs(probability - 0.5)
    observed, predicted = calibration_curve(right, confidence, n_bins=20)
    bins = Reliability.of_confidence(is_fraud, probability).bins()
    assert [each.observed for each in bins] == pytest.approx(observed)
    assert [each.predicted for each in bins] == pytest.approx(predicted)


def test_bands_hold_their_lower_edge_and_an_empty_one_has_no_rates():
    assert Reliability.of_fraud(IS_FRAUD, np.array([0, 1, 0.01, 0.5])).bins() == [
        Bin(0, 0.01, rows=1, predicted=0, observed=0),
        Bin(0.01, 0.1, rows=1, predicted=0.01, observed=1),
        Bin(0.1, 0.5, rows=0, predicted=None, observed=None),
        Bin(0.5, 1, rows=2, predicted=0.75, observed=0.5),
    ]
