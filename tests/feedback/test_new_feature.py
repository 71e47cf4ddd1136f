"""Adding a feature to a live deployment, on real servers."""

import pandas as pd
import pytest

from dubio.cli.app import main
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.retraining.trial import Trial
from dubio.infra.kafka.topics import Topic
from dubio.models.storage import load_bundle
from tests.conftest import wait_until
from tests.deployment import feedback, read, scorer, server_flags, wait_until_decided

pytestmark = pytest.mark.long


def test_a_column_from_a_second_backfill_is_trained_on_and_tried(
    settings, model, bundle, history_file, tmp_path
):
    payments = pd.read_parquet(history_file).query("timestamp < '2025-02-01T00:00Z'")
    wider = payments.assign(reader="r" + payments.card_id.astype(str), holder_name="Ann Lee")
    ledger, registry = Ledger(settings.ledger), Registry(settings.registry)
    registry.adopt(bundle, "")

    def backfill(frame, table):
        frame.to_parquet(file := tmp_path / "history.parquet")
        assert main(["backfill", str(file), "--model", str(model), *server_flags(settings)]) == 0
        wait_until_decided(settings, scoring)
        wait_until(lambda: table.mark.entries == len(frame))

    with scorer(settings, model) as scoring, feedback(settings):
        backfill(payments, ledger.scored)
        wait_until(lambda: ledger.labels.mark.entries == len(payments))
        backfill(wider, ledger.supplements)
    assert ledger.scored.mark.entries == len(payments)
    assert not read(settings, Topic.DEAD_LETTERS)

    flags = ["--home", str(settings.home), "--prefix", settings.prefix, "--out", str(tmp_path / "new")]
    flags += ["--recipe", "quick", "--passes", "4", "--entity", "reader", "--no-search"]
    assert main(["train", "--ledger", *flags]) == 0
    candidate = load_bundle(tmp_path / "new")
    contract = candidate.contract
    assert set(contract.schema.names) == {*bundle.contract.schema.names, "reader"}
    assert ("reader",) in {one.entity for one in contract.profiled}
    assert (contract.currency, contract.roles.label) == (
        bundle.contract.currency,
        bundle.contract.roles.label,
    )
    assert (candidate.origin.rows, candidate.origin.frauds) == (len(payments), payments.is_fraud.sum())

    trial = Trial.of(candidate, ledger, registry)
    assert trial.payments
    assert not [objection for objection in trial.objections if "cannot be tried" in objection]
