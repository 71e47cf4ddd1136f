"""Three real banks and their coordinator as processes. One has Kafka, a scorer and the feedback service."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.models.storage import save_bundle
from tests.deployment import decisions, server_flags, wait_until_decided
from tests.feedback.federation.alliance import Alliance
from tests.feedback.ledgers import label_rows

pytestmark = pytest.mark.long

GO_LIVE, LAST_DAY = "2025-02-01", "2025-02-14"
NO_RETRAINING = "--interval=0.3", "--retrain-every=never"


def test_labels_on_kafka_trigger_a_round_and_the_scorer_starts_using_its_model(
    settings, attack_file, bundle, tmp_path
):
    def dubio(*arguments):
        assert main([*map(str, arguments), *server_flags(settings)]) == 0

    def start_bank(name, its):
        flags = [f"--least-labels={5000 if name == 'north' else 0}", *server_flags(its)]
        alliance.start(name, "federation", "bank", alliance.kit(name), *flags)

    # One round from random weights beats the champion only if the banks make the default effort.
    origin = replace(bundle.origin, recipe="default")
    bundle = save_bundle(replace(bundle, origin=origin), model := tmp_path / "model")
    payments = pd.read_parquet(attack_file)
    payments = payments[payments.timestamp.between(GO_LIVE, LAST_DAY, inclusive="left")]
    verdicts = payments[["transaction_id", "timestamp", "is_fraud"]].assign(source="customer")
    verdicts[:1000].to_parquet(too_few := tmp_path / "first.parquet")
    verdicts[1000:].to_parquet(the_rest := tmp_path / "rest.parquet")
    dubio("labels", "import", too_few)
    ledger, registry = Ledger(settings.ledger), Registry(settings.registry)

    with Alliance(tmp_path, model, ["north", "south", "west"]) as alliance:
        alliance.start("scorer", "score", model, *server_flags(settings))
        alliance.start("feedback", "feedback", *NO_RETRAINING, *server_flags(settings))
        alliance.start_coordinator("--least-banks", 3, every=2)  # each time, every bank queries its ledger
        start_bank("north", settings)
        dubio("produce", attack_file, "--from", GO_LIVE, "--until", LAST_DAY)
        alliance.wait_until(lambda: ledger.scored.mark.entries == len(payments))

        for name in ("south", "west"):  # they saw the same payments, and have their labels already
            other = replace(settings, home=tmp_path / name)
            with ledger.held():
                shutil.copytree(settings.ledger, other.ledger)
            days = payments.timestamp.dt.as_unit("ms").astype("int64") / DAY
            told = label_rows(payments.transaction_id, days, payments.is_fraud, "customer")
            Ledger(other.ledger).labels.append(told, {}, ledger.now)
            Registry(other.registry).adopt(bundle, "Its first.")
            start_bank(name, other)
        alliance.wait_until(lambda: set(alliance.states().values()) == {"connected"})
        assert alliance.rounds() == []

        dubio("labels", "import", the_rest)
        alliance.wait_until(lambda: any(played.outcome != "open" for played in alliance.rounds()))
        for name in ("south", "west"):  # or they too would adapt the result, which nothing here looks at
            alliance.kill(name)
        alliance.wait_until(lambda: any(event.by == "federation" for event in registry.read().events))
        (played,), won = alliance.rounds(), registry.read().events[-1]
        assert (played.outcome, list(played.shares)) == ("averaged", ["north", "south", "west"])
        assert (won.kind, won.by) == ("promoted", "federation")

        alliance.wait_until(lambda: f"Model {won.version} is announced" in alliance.log("scorer"))
        dubio("produce", attack_file, "--from", LAST_DAY)
        wait_until_decided(settings, alliance.processes["scorer"])

    served = {(d["timestamp"] >= LAST_DAY, d["model_version"]) for d in decisions(settings)}
    assert served == {(False, bundle.version), (True, won.version)}
