import numpy as np

from dubio.models.metrics.tradeoff import Portion, Routing, trade_off

IS_FRAUD = np.array([True, True, True, False, False, False])
AMOUNTS = np.array([100.0, 60, 40, 30, 20, -500])
PROBABILITY = np.array([0.01, 0.4, 0.99, 0.6, 0.01, 0.99])
ENTROPY = np.array([0.08, 0.97, 0.08, 0.97, 0.08, 0.08])


def test_reviews_take_errors_away_and_a_refund_adds_no_amount():
    assert trade_off(IS_FRAUD, AMOUNTS, PROBABILITY, ENTROPY, [0.4, 0.97]) == {
        0.4: Routing(
            reviewed=Portion(2, 2 / 6, 90, 90 / 250),
            missed_fraud=Portion(1, 1 / 3, 100, 100 / 200),
            false_declines=Portion(1, 1 / 3, 0, 0),
        ),
        0.97: Routing(
            reviewed=Portion(0, 0, 0, 0),
            missed_fraud=Portion(2, 2 / 3, 160, 160 / 200),
            false_declines=Portion(2, 2 / 3, 30, 30 / 50),
        ),
    }


def test_without_fraud_no_share_of_it_is_missed():
    nothing = np.zeros(6, dtype=bool)
    routing = Routing.count(nothing, AMOUNTS, reviewed=nothing, declined=nothing)
    assert routing.missed_fraud == Portion(0, None, 0, None)
