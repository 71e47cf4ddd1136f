import numpy as np
import pytest
from sklearn import metrics

from dubio.models.metrics.detection import Confusion, Ranking


@pytest.fixture(params=[1, 2, 12], ids=["many ties", "some ties", "no ties"])
def scored(request):
    rng = np.random.default_rng(0)
    is_fraud = rng.random(3000) < 0.05
    return is_fraud, rng.normal(0.3 + 0.3 * is_fraud, 0.15).round(request.param)


@pytest.fixture(
    params=[None, np.random.default_rng(1).poisson(1, 3000).astype(float)], ids=["once", "weighted"]
)
def weights(request):
    return request.param


def test_areas_agree_with_scikit_learn(scored, weights):
    curve = Ranking(*scored).curve(weights)
    assert curve.roc_auc() == pytest.approx(metrics.roc_auc_score(*scored, sample_weight=weights))
    assert curve.average_precision() == pytest.approx(
        metrics.average_precision_score(*scored, sample_weight=weights)
    )


@pytest.mark.parametrize("rate", [0, 0.001, 0.01, 0.05, 1])
def test_recall_at_a_rate_is_the_best_point_of_the_roc_curve_within_it(scored, weights, rate):
    rates, recalls, _ = metrics.roc_curve(*scored, sample_weight=weights, drop_intermediate=False)
    assert Ranking(*scored).curve(weights).recall_at(rate) == pytest.approx(recalls[rates <= rate].max())


def test_precision_recall_and_f1_agree_with_scikit_learn(scored, weights):
    is_fraud, predicted = scored[0], scored[1] > 0.5
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        is_fraud, predicted, average="binary", sample_weight=weights
    )
    measures = Confusion.count(is_fraud, predicted, weights).measures()
    assert measures == pytest.approx({"precision": precision, "recall": recall, "f1": f1})


@pytest.mark.parametrize(("labels", "average_precision"), [([0, 0], None), ([1, 1], 1), ([], None)])
def test_one_class_has_no_roc_curve(labels, average_precision):
    curve = Ranking(np.array(labels, dtype=bool), np.linspace(0, 1, len(labels))).curve()
    assert (curve.roc_auc(), curve.recall_at(0.01)) == (None, None)
    assert curve.average_precision() == average_precision


def test_flagging_nothing_has_no_precision_but_a_recall_of_zero():
    measures = Confusion.count(np.array([True, False]), np.array([False, False])).measures()
    assert measures == {"precision": None, "recall": 0, "f1": 0}
