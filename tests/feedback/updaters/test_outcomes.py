"""What a scorer reads of an entity's frauds, as labels come and go."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.feedback.updaters import stale_days
from dubio.feedback.updaters.outcomes import OutcomeUpdater
from dubio.models.bundle import Contract
from dubio.models.data.features import Features, Schema
from dubio.models.data.profiles import Statistic
from dubio.models.data.roles import Roles
from dubio.stream.profiles.derivation import derive
from dubio.stream.state.stores import MemoryStore
from tests.feedback.ledgers import label_rows, scored_rows
from tests.stream.batches import payments

SCHEMA = Schema((), ("device",))
CONTRACT = Contract(roles=Roles(), schema=SCHEMA, derived=(), currency=None, label_delay=7 * DAY).declaring(
    Statistic(("device",), measure) for measure in ("frauds", "fraud_share")
)


class Service:
    """An updater with its store. It may be restarted before each round."""

    def __init__(self, ledger, restarts):
        self.ledger, self.state, self._restarts, self._updater = ledger, {}, restarts, None

    def pay(self, ids, day, device="phone"):
        self.ledger.scored.append(
            scored_rows(list(ids), day, **{"features.device": [device] * len(ids)}), {}, 0
        )

    def label(self, ids, day, is_fraud=True, source="chargeback"):
        self.ledger.labels.append(label_rows(list(ids), day, is_fraud, source), {}, 0)

    def seen(self, day):
        """The phone's frauds and its share of fraud, for a payment of this day; None if unknown."""
        if self._restarts or not self._updater:
            self._updater = OutcomeUpdater(self.ledger, MemoryStore(self.state), CONTRACT)
        self._updater.refresh(now := int(day * DAY))
        features = Features(SCHEMA, np.empty((1, 0), np.float32), np.array([[" Phone"]], object))
        batch = replace(payments([(None, now, 1, None)]), features=features)
        found = derive(batch, batch.times, self.state, CONTRACT).features[0, -2:].tolist()
        return [None if np.isnan(value) else value for value in found]


@pytest.fixture(params=[False, True], ids=["running", "restarted"])
def service(request, ledger):
    (service := Service(ledger, request.param)).pay("abcd", 100.5)
    return service


def test_a_fraud_counts_as_its_label_comes_and_in_the_share_once_its_day_closes(service):
    assert service.seen(100.6) == [None, None]
    service.label("a", 100.7)
    assert service.seen(100.8) == [1, None]
    service.label("aa", 101)
    service.label("b", 102)
    assert service.seen(107.9) == [2, None]
    assert service.seen(108) == [2, 0.5]
    service.label("c", 110)
    assert service.seen(110.1) == [3, 0.5]


@pytest.mark.parametrize(("is_fraud", "source"), [(None, "investigator"), (False, "chargeback")])
def test_a_withdrawn_or_overruled_label_takes_its_fraud_back(service, is_fraud, source):
    service.pay("e", 101.5, "tablet")
    service.label("ae", 101.6, source="investigator")
    assert service.seen(107.2) == [1, None]
    service.label("a", 107.3, is_fraud, source)
    assert service.seen(107.4) == [0, None]
    assert service.seen(109) == [0, 0]


def test_a_fraud_is_taken_back_weeks_after_its_day_has_closed(service):
    service.label("ab", 101)
    assert service.seen(120) == [2, 0.5]
    service.label("a", 125, None)
    assert service.seen(125.1) == [1, 0.25]


def test_a_label_that_comes_before_its_payment_counts_once_that_has_come(service):
    service.label("z", 101)
    assert service.seen(101.1) == [None, None]
    service.pay("z", 100.9)
    assert service.seen(101.2) == [1, None]


@pytest.mark.parametrize("store_returns", ["empty", "old"])
def test_outcomes_are_rebuilt_when_the_store_loses_them(service, store_returns):
    service.label("a", 101, source="investigator")
    service.seen(107.1)
    old = deepcopy(service.state)
    service.label("a", 107.2, False)
    service.label("bc", 107.2)
    assert service.seen(108) == [2, 0.5]
    whole = deepcopy(service.state)
    service.state.clear()
    service.state |= old if store_returns == "old" else {}
    assert service.seen(108.1) == [2, 0.5]
    assert service.state == whole


def test_a_start_counts_only_the_days_that_it_missed(service, monkeypatch):
    service.pay("ef", 101.5)
    service.pay("gh", 104.5)
    service.label("ae", 102)
    assert service.seen(110) == [2, pytest.approx(2 / 6)]
    counted, closing_facts = [], service.ledger.closing_facts
    monkeypatch.setattr(
        service.ledger, "closing_facts", lambda *a: counted.append(a[0] // DAY) or closing_facts(*a)
    )
    service.label("b", 110.1)  # too late for its day
    service.label("g", 110.1)
    assert (service.seen(112), counted) == ([4, 3 / 8], [104])


def test_a_large_day_waits_for_its_allowance_and_a_fraud_does_not(ledger, monkeypatch):
    monkeypatch.setattr(stale_days, "ALLOWANCE", 2)
    monkeypatch.setattr(stale_days, "ALLOWANCE_PER_ROW", 0)
    (service := Service(ledger, restarts=False)).pay("abcd", 100.5)
    service.label("a", 101)
    assert service.seen(110) == [1, 0.25]
    service.label("b", 102)
    assert [service.seen(110.1), service.seen(110.2)] == [[2, 0.25], [2, 0.5]]
