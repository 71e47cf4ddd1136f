"""Dubio against LightGBM on the same rows and features, with its calibration."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.peers.boosted import booster_for, frame
from benchmarks.reference_sets import SETS, model_for, parser
from benchmarks.tables import print_table
from dubio.clock import DAY
from dubio.models.metrics.calibration import Reliability
from dubio.models.metrics.cards import card_codes, daily_card_precision
from dubio.models.policy.policy import DEFAULT_POLICY
from dubio.models.storage import load_bundle
from dubio.offline.period import Period
from dubio.offline.prediction import predict
from dubio.stream.decider import Decider


def not_yet_blocked(future, bundle):
    """The Handbook leaves out a card once a fraud on it, since training began, has become known."""
    known = future.history[(future.history.labels == 1)].transactions
    known = known[known.times >= bundle.origin.first_time]
    blocked_on = pd.Series((known.times + bundle.contract.label_delay) // DAY + 1).groupby(known.cards).min()
    rows = future.rows.transactions
    return ~(blocked_on.reindex(rows.cards).to_numpy() <= rows.times // DAY)


def detection(rows, scores):
    is_fraud, cards = rows.labels == 1, card_codes(rows.transactions.cards)
    daily = daily_card_precision(is_fraud, scores, rows.transactions.times // DAY, cards, top=100)
    return {
        "AP": average_precision_score(is_fraud, scores),
        "ROC AUC": roc_auc_score(is_fraud, scores),
        "CP@100": daily.mean() if len(daily) else None,
    }


def predicted(period, bundle):
    return predict(period, Decider(bundle, DEFAULT_POLICY))["fraud_probability"].to_numpy()


def alone(period):
    """Its rows with none before them, and without their labels."""
    return Period(replace(period.rows, labels=np.full(len(period.rows), np.nan)), 0)


def main():
    options = parser(__doc__).parse_args()
    detected, calibrated = [], []
    for name in options.sets:
        bundle = load_bundle(model_for(name, options))
        future = SETS[name][1].read(options.data, bundle.contract)
        ours = predicted(future, bundle)
        theirs = booster_for(name, bundle.contract, options).predict(frame(future, bundle.contract))

        kept = not_yet_blocked(future, bundle)
        rows = future.rows[kept]
        scored = {"Dubio": ours, "LightGBM": theirs}
        if bundle.contract.profiled:
            scored["Dubio, with no labels or history"] = predicted(alone(future), bundle)
        for model, scores in scored.items():
            size = {"rows": len(rows), "frauds": int(rows.labels.sum())}
            detected.append({"set": name, "model": model} | size | detection(rows, scores[kept]))
        # Of all rows: leaving cards out by their labels would lower the observed share of fraud.
        for model in (model for model in scored if model != "LightGBM"):
            calibrated += [
                {"set": name, "model": model, "band": f"{band.low:g}–{band.high:g}", "rows": band.rows}
                | {"predicted": band.predicted, "observed": band.observed}
                for band in Reliability.of_fraud(future.rows.labels == 1, scored[model]).bins()
            ]
    print_table(detected)
    print_table(calibrated)


if __name__ == "__main__":
    main()
