"""A card-testing attack that gives a model little to go by, for rules to be tried on."""

import numpy as np
import pandas as pd

from .devices import NETWORK

ATTACK = "card-testing-script"


def card_tests(
    payments: pd.DataFrame, start: pd.Timestamp, lasting: pd.Timedelta, count: int
) -> pd.DataFrame:
    """One small order on each of `count` cards of these simulated payments, all from one address.

    Each comes from a device that claims to be old, at a shop and from a country that are usual for its card.
    """
    rng = np.random.default_rng(0)
    usual = payments[(payments.merchant_category == "digital") & (payments.is_fraud == 0)]
    return (
        usual.drop_duplicates("card_id")
        .sample(count, random_state=rng)
        .assign(
            transaction_id=[f"a-{number:04}" for number in range(count)],
            timestamp=(start + pd.to_timedelta(np.sort(rng.integers(lasting.value, size=count)))).as_unit(
                "ms"
            ),
            amount=rng.uniform(1, 5, count).round(2),
            device_id=[f"d-a{number}" for number in range(count)],
            ip=str(NETWORK[4242]),
            is_fraud=1,
            fraud_type=ATTACK,
        )
    )
