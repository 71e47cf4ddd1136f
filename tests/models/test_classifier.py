import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from dubio import DubioClassifier


def small(**options):
    return DubioClassifier(**{"members": 1, "passes": 2, "max_epochs": 1} | options)


@pytest.mark.filterwarnings("ignore:The rows are sorted")
@parametrize_with_checks([small(recipe="quick")])
def test_passes_the_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("columns", [["shop", "noise"], ["shop"]])
def test_learns_from_a_dataframes_words_and_doubts_what_is_doubtful(columns):
    rng = np.random.default_rng(0)
    shops = pd.Series(rng.choice(np.array(["fuel", "jeweller", "casino", None]), 3000))
    rates = shops.map({"fuel": 0.0, "jeweller": 1.0, "casino": 0.5}).fillna(0)
    X = pd.DataFrame({"shop": shops, "noise": rng.normal(size=3000)})[columns]
    y = np.where(rng.random(3000) < rates, "yes", "no")

    fitted, later = small(members=2).fit(X[:2000], y[:2000]), X[2000:]
    assert roc_auc_score(y[2000:], fitted.predict_proba(later)[:, 1]) > 0.93
    assert set(fitted.predict(later[later.shop == "jeweller"])) == {"yes"}
    entropy = fitted.predict_entropy(later)
    assert entropy[later.shop == "casino"].min() > entropy[later.shop == "fuel"].max()
    assert (fitted.predict_mutual_information(later) <= entropy).all()


def test_rows_that_cannot_calibrate_are_warned_of():
    with pytest.warns(UserWarning, match="sorted by class"):
        small().fit(np.arange(20.0)[:, None], np.arange(20) < 10)
