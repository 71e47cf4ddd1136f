"""Quix Streams calling LightGBM for each event, exactly once. Usage: BOOTSTRAP PREFIX GROUP TREES

Quix pins another confluent-kafka, so this runs in an environment of its own, without Dubio.
"""

import sys
from datetime import datetime
from tempfile import TemporaryDirectory

import lightgbm
import numpy as np
from quixstreams import Application

bootstrap, prefix, group, trees = sys.argv[1:]
booster = lightgbm.Booster(model_file=trees)
names = booster.feature_name()


def decide(transaction):
    time = datetime.fromisoformat(transaction["timestamp"])
    derived = {"hour_of_day": time.hour + time.minute / 60, "day_of_week": time.weekday()}
    features = transaction["features"] | derived | {"amount": transaction["amount"]}
    # One thread is the quicker for one row.
    score = float(booster.predict(np.array([[features[name] for name in names]]), num_threads=1)[0])
    return {
        "transaction_id": transaction["transaction_id"],
        "route": "declined" if score > 0.5 else "approved",
        "fraud_probability": score,
    }


with TemporaryDirectory() as state:
    app = Application(
        bootstrap,
        consumer_group=prefix + group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1,
        state_dir=state,
        loglevel="WARNING",
    )
    routes = {route: app.topic(f"{prefix}decisions.{route}") for route in ("approved", "declined")}
    decisions = app.dataframe(app.topic(f"{prefix}transactions")).apply(decide)
    decisions.to_topic(lambda decision, *_: routes[decision["route"]])
    app.run()
