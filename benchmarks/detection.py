"""Dubio against LightGBM on the same rows and features, with its calibration and its novelty check."""

from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, roc_auc_score

from benchmarks.peers.boosted import booster_for, frame
from benchmarks.reference_sets import SETS, model_for, parser
from benchmarks.tables import print_table
from dubio.models.metrics.calibration import Reliability
from dubio.models.metrics.cards import card_codes, daily_card_precision
from dubio.models.policy import Policy
from dubio.models.storage import load_bundle
from dubio.offline.period import Period
from dubio.offline.prediction import predict
from dubio.stream.clock import DAY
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


def spoiled(future, how):
    """The same rows, each with a random third of its numeric features spoiled, or with all shuffled."""
    rng, transactions = np.random.default_rng(0), future.rows.transactions
    numeric = transactions.features.numeric
    if how == "rescaled":
        third = np.arange(numeric.shape[1]) < round(numeric.shape[1] / 3)
        numeric = np.where(rng.permuted(np.tile(third, (len(numeric), 1)), axis=1), numeric * 1000, numeric)
    else:
        numeric = rng.permuted(numeric, axis=1)
    transactions = replace(transactions, features=replace(transactions.features, numeric=numeric))
    return Period(replace(future.rows, transactions=transactions), 0)


def novelty(future, decider, decisions):
    unfamiliar = decisions.reason == "unfamiliar"
    shares = {
        "untouched, in review": (decisions.route == "review").mean(),
        "untouched, unfamiliar": unfamiliar.mean(),
        "frauds, unfamiliar": unfamiliar[future.rows.labels == 1].mean(),
    }
    for how in ("rescaled", "shuffled"):
        routes = predict(spoiled(future, how), decider)["route"].to_numpy()
        shares[f"{how}, in review"] = (routes == "review").mean()
    return {name: f"{share:.2%}" for name, share in shares.items()}


def main():
    options = parser(__doc__).parse_args()
    detected, calibrated, flagged = [], [], []
    for name in options.sets:
        bundle = load_bundle(model_for(name, options))
        future = SETS[name][1].read(options.data, bundle.contract)
        decider = Decider(bundle, Policy())
        decisions = predict(future, decider).to_pandas()
        ours = decisions.fraud_probability.to_numpy()
        theirs = booster_for(name, bundle.contract, options).predict(frame(future, bundle.contract))

        kept = not_yet_blocked(future, bundle)
        rows = future.rows[kept]
        for model, scores in (("Dubio", ours), ("LightGBM", theirs)):
            size = {"rows": len(rows), "frauds": int(rows.labels.sum())}
            detected.append({"set": name, "model": model} | size | detection(rows, scores[kept]))
        for band in Reliability.of_fraud(rows.labels == 1, ours[kept]).bins():
            calibrated.append(
                {"set": name, "band": f"{band.low:g}–{band.high:g}", "rows": band.rows}
                | {"predicted": band.predicted, "observed": band.observed}
                | {"ratio": band.predicted / band.observed if band.observed else None}
            )
        if bundle.contract.schema.numeric:
            flagged.append({"set": name} | novelty(future, decider, decisions))
    for table in filter(None, (detected, calibrated, flagged)):
        print_table(table)


if __name__ == "__main__":
    main()
