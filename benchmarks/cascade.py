"""The cascade on the test sets: its agreement with `--exact`, and its speed against LightGBM's."""

from functools import partial

import numpy as np

from benchmarks import inference
from benchmarks.peers.boosted import booster_for, frame
from benchmarks.reference_sets import SETS, TITLES, model_for
from dubio.models.hardware import CPU
from dubio.models.policy.policy import Policy
from dubio.models.storage import MANIFEST, load_bundle, save_bundle
from dubio.offline.examples import examples_of, training_rows
from dubio.offline.period import Period
from dubio.offline.prediction import predict
from dubio.offline.training import contract_of, train
from dubio.stream.decider import Decider

RUNS = 3


def agreements(name, bundle, future):
    for policy in inference.POLICIES:
        found, exact = (predict(future, Decider(bundle, policy, exact=e)).to_pandas() for e in (False, True))
        differs = (found.route != exact.route) | (found.action != exact.action)
        scores = found.fraud_probability, exact.fraud_probability
        row = inference.agreement(differs, found.passes, future.rows.labels, *scores)
        yield {"set": TITLES[name], "policy": policy.name} | row


def speed(name, bundle, future, options):
    """Dubio goes from raw columns to routes. LightGBM is handed its features, and gives only scores."""
    work = {
        "cascade, rows/s": partial(predict, future, Decider(bundle, Policy())),
        "`--exact`": partial(predict, future, Decider(bundle, Policy(), exact=True)),
        "LightGBM": partial(
            booster_for(name, bundle.contract, options).predict, frame(future, bundle.contract)
        ),
    }
    seconds = np.median([[inference.timed(one)[1] for one in work.values()] for _ in range(RUNS)], axis=0)
    rates = dict(zip(work, (len(future.rows) / seconds).tolist(), strict=True))
    return {"set": TITLES[name]} | rates | {"ratio": rates["cascade, rows/s"] / rates["LightGBM"]}


def full_size_bundle(options):
    """The paper's recipe on the latest of IEEE-CIS's training rows."""
    if not ((folder := options.models / "ieee-cis-paper") / MANIFEST).exists():
        history = SETS["ieee-cis"][0].read(options.data).history
        past = Period(history, len(history) - inference.TRAINING_ROWS)
        save_bundle(train(past, contract_of(history), inference.RECIPE)[0], folder)
    return load_bundle(folder)


def at_full_size(measure, options):
    bundle = full_size_bundle(options)
    rows, examples = training_rows(SETS["ieee-cis"][1].read(options.data, bundle.contract), bundle.contract)
    known = examples.features, rows.transactions.amounts, examples.is_fraud
    return measure(bundle.model, bundle.distilled, *known, CPU)


def _test_sets(options):
    for name in ("ieee-cis", "ulb"):
        bundle = load_bundle(model_for(name, options))
        yield name, bundle, SETS[name][1].read(options.data, bundle.contract)


def measure_agreement(options):
    rows = [row for test_set in _test_sets(options) for row in agreements(*test_set)]
    return {"agreement": rows} | at_full_size(inference.agreement_at_full_size, options)


def measure_speed(options):
    tables = {"speed": [], "exact": []}
    for name, bundle, future in _test_sets(options):
        tables["speed"].append(speed(name, bundle, future, options))
        features = examples_of(future, bundle.contract)[1].features[: inference.EXACT_ROWS]
        tables["exact"].append(
            {"set": TITLES[name]} | inference.exactly(bundle.model, features, CPU, runs=3)[1]
        )
    return tables | at_full_size(inference.speed_at_full_size, options)
