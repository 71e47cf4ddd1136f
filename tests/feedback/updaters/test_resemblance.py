"""A new fraud, ten labels and no retraining, as processes on real Kafka and Redis."""

import json
from contextlib import closing

import pandas as pd

from dubio.cli.app import main
from dubio.feedback.retraining.registry import Registry
from dubio.infra.kafka.topics import Topic
from dubio.stream.rollout.announcements import Listener
from tests.conftest import wait_until
from tests.deployment import decisions, feedback, scored, scorer, send, server_flags, wait_until_decided


def test_ten_labels_send_the_like_of_a_new_fraud_to_review_and_name_its_cases(
    settings, history_file, model, tmp_path
):
    payments = pd.read_parquet(history_file)
    payments = payments[payments.timestamp < "2025-02-08"]
    # Every hundredth payment of February is a modest one to a kind of merchant that nobody has seen before.
    is_new = (payments.timestamp >= "2025-02-01") & (payments.index % 100 == 0)
    payments.loc[is_new, ["merchant_category", "amount"]] = "vouchers", 49.9
    new = payments[is_new]
    payments.drop(columns=["is_fraud", "fraud_type"]).to_parquet(file := tmp_path / "payments.parquet")
    known, moment = new.transaction_id[:10].tolist(), new.timestamp.iloc[10].isoformat()

    def produce(*span):
        assert main(["produce", str(file), *span, *server_flags(settings)]) == 0
        wait_until_decided(settings, scoring, service)

    def is_announced():
        listener.listen(0.1)
        return listener.support

    def is_in_force():
        probe = {
            "transaction_id": f"probe-{len(decisions(settings))}",
            "card_id": "probe",
            "features": example,
        }
        send(settings, ("probe", json.dumps(example | probe)))
        wait_until_decided(settings, scoring, service)
        return any(decision["reason"] == "resembles-fraud" for decision in decisions(settings))

    (example,) = json.loads(new[9:10].to_json(orient="records", date_format="iso"))
    with (
        scorer(settings, model) as scoring,
        feedback(settings, "--retrain-every", "never") as service,
        closing(Listener(settings)) as listener,
    ):
        produce("--until", moment)
        label = {
            "is_fraud": True,
            "source": "investigator",
            "timestamp": "2025-02-20T00:00:00Z",
            "fraud_type": "vouchers",
        }
        send(
            settings,
            *((one, json.dumps(label | {"transaction_id": one})) for one in known),
            topic=Topic.LABELS,
        )
        wait_until(is_announced)
        wait_until(is_in_force)
        produce("--from", moment)

    found = pd.DataFrame(decisions(settings)).set_index("transaction_id")
    assert (found.route[known] == "approved").mean() >= 0.8
    later = found.loc[new.transaction_id[10:]]
    assert (later.route != "approved").mean() >= 0.7
    resembling = later[later.reason == "resembles-fraud"]
    assert set(resembling.route + " " + resembling.action + " " + resembling.resembled_type) == {
        "review approve vouchers"
    }
    assert all(len(cases) == 3 and set(cases) <= set(known) for cases in resembling.resembles)
    others = found.loc[payments.transaction_id[~is_new & (payments.timestamp >= moment)]]
    assert (others.reason == "resembles-fraud").mean() < 0.015  # 0.8%, and the chance of 2,000 rows

    stored = scored(settings).to_pandas().set_index("transaction_id").loc[resembling.index]
    assert stored.resembles.map(list).tolist() == resembling.resembles.tolist()
    assert set(stored.review_chance) == {1}
    assert len(Registry(settings.registry).read().events) == 1
