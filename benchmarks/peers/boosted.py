"""LightGBM with fixed settings, on the rows and features that Dubio's model reads."""

import lightgbm
import pandas as pd

from benchmarks.reference_sets import SETS
from dubio.offline.examples import derive_period
from dubio.stream.profiles.derivation import model_inputs


def frame(period, contract):
    derived = derive_period(period, contract, period.starting_state(contract))
    inputs = model_inputs(period.rows.transactions, derived, contract)
    categorical = pd.DataFrame(inputs.categorical, columns=inputs.schema.categorical).astype("category")
    return pd.DataFrame(inputs.numeric, columns=inputs.schema.numeric).join(categorical)


def trees_for(name, contract, options):
    """The file of the set's trees, which are trained if they are not there."""
    if not (file := options.models / f"{name}.lightgbm").exists():
        past = SETS[name][0].read(options.data, contract)
        peer = lightgbm.LGBMClassifier(
            n_estimators=600,
            learning_rate=0.03,
            num_leaves=31 if name == "ulb" else 127,
            subsample=0.8,
            subsample_freq=1,
            colsample_bytree=0.5,
            min_child_samples=40,
            reg_lambda=5,
            random_state=0,
            verbose=-1,
        )
        peer.fit(frame(past, contract), past.rows.labels).booster_.save_model(file)
    return file


def booster_for(name, contract, options):
    return lightgbm.Booster(model_file=trees_for(name, contract, options))
