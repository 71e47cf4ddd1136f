"""Simulated payments as a bank's back office would export them, flaws and all."""

from pathlib import Path

import numpy as np
import pandas as pd

from .simulator import simulate

TIME_ZONE = "Europe/Berlin"
FEATURES = (
    "merchant_category",
    "channel",
    "country",
    "distance_from_home",
    "device_age",
    "card_age",
    "device_id",
    "ip",
)


def write_export(path: Path, cards: int) -> int:
    """Write sixty days of payments to a new CSV file, newest first, and return the number of rows."""
    payments = simulate(cards=cards)[::-1]
    local = payments.timestamp.dt.tz_convert(TIME_ZONE)
    export = pd.DataFrame(
        {
            "Reference": payments.transaction_id,
            "Date": local.dt.strftime("%d/%m/%y"),
            "Time": local.dt.strftime("%H:%M:%S"),
            "Amount": payments.amount,
            "Card": payments.card_id,
            "Merchant": payments.merchant_id,
            **{name: payments[name] for name in FEATURES},
            "Outcome": np.where(payments.is_fraud, "chargeback", "settled"),
            "Dispute reason": payments.fraud_type,
        }
    )
    with path.open("x", encoding="utf-8-sig", newline="") as file:
        file.write("Card payments (simulated)\r\n\r\n")
        export.to_csv(file, sep=";", decimal=",", index=False, lineterminator="\r\n")
    return len(export)
