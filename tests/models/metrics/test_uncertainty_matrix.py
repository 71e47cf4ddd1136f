import numpy as np

from dubio.models.metrics.counting import predicts_fraud
from dubio.models.metrics.uncertainty import UncertaintyMatrix, sweep

WRONG = np.array([False] * 6 + [True] * 4)
ENTROPY = np.array([0, 0.1, 0.2, 0.4, 0.5, 0.9, 0.3, 0.6, 0.8, 1])


def test_the_matrix_and_its_measures_match_a_hand_count():
    matrix = UncertaintyMatrix.count(WRONG, ENTROPY, 0.4)
    assert matrix == UncertaintyMatrix(tc=4, fu=2, fc=1, tu=3)
    assert matrix.measures() == {"uacc": 7 / 10, "usen": 3 / 4, "uspe": 4 / 6, "upre": 3 / 5}


def test_the_sweep_counts_entropy_at_a_threshold_as_certain():
    uncertain = {threshold: matrix.tu + matrix.fu for threshold, matrix in sweep(WRONG, ENTROPY).items()}
    assert uncertain == {0.1: 8, 0.2: 7, 0.3: 6, 0.4: 5, 0.5: 4, 0.6: 3, 0.7: 3, 0.8: 2, 0.9: 1}


def test_no_errors_and_no_doubts_leave_usen_and_upre_undefined():
    measures = UncertaintyMatrix(tc=5, fu=0, fc=0, tu=0).measures()
    assert measures == {"uacc": 1, "usen": None, "uspe": 1, "upre": None}


def test_even_odds_predict_genuine():
    assert predicts_fraud(np.array([0.5, 0.500001])).tolist() == [False, True]
