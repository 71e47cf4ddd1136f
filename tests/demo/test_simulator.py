from ipaddress import ip_address

import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import average_precision_score, roc_auc_score

from dubio.demo.simulator import simulate
from dubio.errors import InputError


@pytest.fixture(scope="module")
def history():
    return simulate(cards=800, days=40)


def test_the_seed_alone_decides_the_history():
    pd.testing.assert_frame_equal(simulate(cards=50, days=10, seed=3), simulate(cards=50, days=10, seed=3))
    assert not simulate(cards=50, days=10, seed=3).equals(simulate(cards=50, days=10, seed=4))


def test_rows_are_in_time_order_within_the_days_asked_for(history):
    times = history["timestamp"]
    assert times.dtype == "datetime64[ms, UTC]"
    assert times.is_monotonic_increasing
    assert (str(times.iloc[0].date()), str(times.iloc[-1].date())) == ("2025-01-01", "2025-02-09")


def test_volume_fraud_and_refunds_are_as_documented(history):
    assert len(history) / (800 * 40) == pytest.approx(1.5, rel=0.1)
    assert 0.01 < history["is_fraud"].mean() < 0.015
    assert 0.005 < (history["amount"] < 0).mean() < 0.02
    assert (history["amount"] != 0).all()


def test_frauds_and_only_frauds_have_a_type(history):
    assert history["fraud_type"].notna().equals(history["is_fraud"] == 1)
    assert history["fraud_type"].nunique() == 5


def test_only_what_a_channel_cannot_measure_has_gaps(history):
    gaps = history.columns[history.isna().any()]
    assert set(gaps) == {"distance_from_home", "device_age", "device_id", "ip", "fraud_type"}
    assert history.loc[history["channel"] == "online", "distance_from_home"].isna().all()
    assert history.loc[history["channel"] == "shop", ["device_age", "device_id", "ip"]].isna().all(axis=None)


@pytest.mark.parametrize("column", ["transaction_id", "card_id"])
def test_ids_do_not_give_the_label_away(history, column):
    assert history["transaction_id"].is_unique
    assert roc_auc_score(history["is_fraud"], history[column].str[2:].astype(int)) == pytest.approx(
        0.5, abs=0.1
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_small_history_holds_a_few_dozen_frauds(seed):
    assert 36 <= simulate(cards=200, days=20, seed=seed)["is_fraud"].sum() <= 120


def test_one_card_for_one_day_has_the_same_columns(history):
    assert list(simulate(cards=1, days=1).columns) == list(history.columns)


def test_no_cards_is_refused():
    with pytest.raises(InputError, match="at least one card"):
        simulate(cards=0)


def test_fraud_on_one_card_can_be_learned_but_not_perfectly(history):
    history = history[history["fraud_type"] != "card-list"]
    features = history[["amount", "distance_from_home", "device_age"]].assign(
        category=history["merchant_category"].astype("category"),
        gap=history.groupby("card_id")["timestamp"].diff().dt.total_seconds(),
    )
    early = history["timestamp"] < "2025-01-29"
    model = HistGradientBoostingClassifier(learning_rate=0.05, l2_regularization=5, random_state=0)
    model.fit(features[early], history["is_fraud"][early])
    scores = model.predict_proba(features[~early])[:, 1]
    assert 0.5 < average_precision_score(history["is_fraud"][~early], scores) < 0.9


def test_a_device_ages_with_the_clock_whichever_card_it_pays_with(history):
    first_seen = history["timestamp"] - pd.to_timedelta(history["device_age"], unit="D")
    by_device = first_seen.groupby(history["device_id"])
    assert (by_device.max() - by_device.min()).max() < pd.Timedelta(minutes=15)


def test_no_address_is_anybodys(history):
    assert not any(ip_address(address).is_global for address in history["ip"].dropna().unique())


@pytest.mark.parametrize("column", ["device_id", "ip"])
def test_many_cards_in_one_place_may_be_innocent_or_an_attack(history, column):
    places = history.groupby(column).agg(cards=("card_id", "nunique"), fraud=("is_fraud", "mean"))
    assert {0, 1} <= set(places.fraud[places.cards >= 8])
    assert (places.cards[places.fraud == 0] == 2).sum() > 100


def test_a_listed_card_is_tried_once_or_twice_for_an_ordinary_amount(history):
    online = history[history["channel"] == "online"]
    is_listed = online["fraud_type"] == "card-list"
    assert online[is_listed].groupby("card_id").size().mean() < 1.5
    for column in ("amount", "device_age"):
        assert roc_auc_score(is_listed, online[column].fillna(0)) == pytest.approx(0.5, abs=0.2)
