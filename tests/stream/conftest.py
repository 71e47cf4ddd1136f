import numpy as np
import pytest

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.models.policy.policy import Policy
from dubio.models.storage import load_bundle
from dubio.offline.examples import derive_period
from dubio.offline.period import Period
from dubio.offline.prediction import predict
from dubio.offline.reading import parse_bound
from dubio.stream.decider import Decider
from tests import deployment, repeatable

GO_LIVE, END = "2025-02-01", "2025-02-08"


class LiveWeek:
    """A deployment that is sent January as backfill and one week to decide, and what it should make of it."""

    def __init__(self, settings, history_file, offline_week):
        self.settings, self._file = settings, str(history_file)
        self._expected, self._state, self._derived, self._sent, self._names = offline_week

    def backfill(self):
        assert (
            main(["backfill", self._file, "--until", GO_LIVE, *deployment.server_flags(self.settings)]) == 0
        )

    def produce(self, since=GO_LIVE, until=END):
        flags = ["--from", since, "--until", until, *deployment.server_flags(self.settings)]
        assert main(["produce", self._file, *flags]) == 0

    def check(self):
        """One decision each, as `predict` gives it, on the features and profiles computed offline."""
        found = sorted(deployment.decisions(self.settings), key=lambda decision: decision["transaction_id"])
        for field in ("transaction_id", "route", "action", "reason", "model_version"):
            assert [decision[field] for decision in found] == [row[field] for row in self._expected]
        expected = [row["fraud_probability"] for row in self._expected]
        assert [decision["fraud_probability"] for decision in found] == pytest.approx(expected, abs=1e-5)

        scored = deployment.scored(self.settings).sort_by("transaction_id")
        assert scored["transaction_id"].to_pylist() == self._sent.ids.tolist()
        live = np.column_stack([scored[f"derived.{name}"] for name in self._names])
        np.testing.assert_array_equal(live, self._derived)
        assert repeatable.table(self.settings, "card") == self._state["card"]
        rows = zip(self._sent.merchants, self._sent.times.tolist(), self._sent.amounts.tolist(), strict=True)
        owed, (table,) = repeatable.daily_totals(rows), (name for name in self._state if "traffic" in name)
        since = int(self._sent.times[-1]) // DAY - 30
        found = repeatable.stored_totals(repeatable.table(self.settings, table))
        assert {key: sums for key, sums in found.items() if key[1] >= since} == {
            key: sums for key, sums in owed.items() if key[1] >= since
        }


@pytest.fixture(scope="session")
def offline_week(history, repeatable_model):
    """The week's decisions, and the state, derived features, payments and feature names up to its end."""
    bundle = load_bundle(repeatable_model)
    period = Period.of(history, parse_bound(GO_LIVE, history.roles), parse_bound(END, history.roles))
    expected = predict(period, Decider(bundle, Policy())).to_pylist()
    everything = Period(period.history, 0)
    state = everything.starting_state(bundle.contract)
    derived = derive_period(everything, bundle.contract, state)
    return expected, state, derived, everything.rows.transactions, bundle.contract.derived


@pytest.fixture
def live_week(settings, history_file, offline_week, monkeypatch):
    monkeypatch.setenv("DUBIO_PRECISION", "fp32")  # so that routes are equal, and not only nearly
    monkeypatch.setenv("DUBIO_POLICY", "entropy")  # a budget's threshold depends on the order of arrival
    return LiveWeek(settings, history_file, offline_week)
