from dataclasses import replace

import numpy as np
import pytest

from dubio.clock import DAY
from dubio.errors import InputError
from dubio.feedback.federation import bank as module
from dubio.feedback.federation.bank import Bank
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.ledger.shared_sums import SharedSums
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.retraining.triggers import Triggers
from dubio.infra.settings import Settings
from dubio.models.data.profiles import MERCHANT
from dubio.models.federated.averaging import Update
from dubio.models.federated.bank_profile import describe
from dubio.models.federated.spec import found_charter
from dubio.models.storage import versioned
from dubio.models.training.recipes import QUICK
from dubio.offline.federation.split import Split
from dubio.offline.period import Period
from dubio.offline.reading import read_history
from dubio.offline.training import contract_of, train
from dubio.stream.profiles.entities import keys_of
from dubio.stream.profiles.sketch import DailySum, daily_sketches
from tests.feedback.federation.merchants import DELAY, SHARING, payments
from tests.feedback.ledgers import backfill


@pytest.fixture(scope="module")
def charter(bundle):
    return found_charter({"first": describe(bundle)}, members=1)


@pytest.fixture
def home(tmp_path, bundle):
    Registry((settings := Settings(home=tmp_path)).registry).adopt(bundle, "To start with.")
    return settings


def events(home):
    return Registry(home.registry).read().events[1:]


def test_a_bank_learns_a_round_and_its_gate_judges_by_rows_that_were_never_shared(
    home, charter, bundle, attack_file, monkeypatch
):
    studied = []

    class LocalTraining(module.LocalTraining):
        def __init__(self, charter, examples, *more, **options):
            studied.append(len(examples.features))
            super().__init__(charter, examples, *more, **options)

    monkeypatch.setattr(module, "LocalTraining", LocalTraining)
    bank, history = Bank(home, charter, least_labels=5000), read_history([attack_file])
    assert not bank.is_ready()
    backfill(Ledger(home.ledger), history, bundle)
    assert bank.is_ready()

    update = bank.contribute(1, charter.weights)
    assert bank.is_ready()  # the round may yet come to nothing
    bank.receive(1, update.weights)
    (event,) = events(home)
    assert (event.kind, event.by) == ("promoted", "federation")
    assert event.scores.challenger > event.scores.champion
    shared, challenger, winner = studied
    assert shared == challenger < winner
    assert update.labels == round(shared, -3)
    assert event.scores.frauds == history.labels[shared:winner].sum()

    restarted = Bank(home, charter, least_labels=5000)
    assert (restarted.is_ready(), restarted.wants(1), restarted.wants(2)) == (False, False, True)


def test_a_harmful_result_neither_passes_the_gate_nor_puts_off_retraining(home, charter, bundle, attack_file):
    backfill(ledger := Ledger(home.ledger), read_history([attack_file]), bundle)
    bank = Bank(home, charter)
    good = bank.contribute(1, charter.weights).weights
    for number, (name, value) in enumerate(
        [("ensemble.biases.0", -100), ("learner.encoder.log_weights", 10)], 1
    ):
        bank.receive(number, good | {name: np.full_like(good[name], value)})
    assert [(event.kind, "learner is broken" in event.why) for event in events(home)] == [
        ("rejected", False),
        ("rejected", True),
    ]
    record = Registry(home.registry).read()
    assert record.champion == bundle.version
    assert (
        Triggers(every=DAY).reason(ledger.now, bundle.origin, record, ledger, lambda: None) == "on schedule"
    )


def test_a_coordinator_that_sends_no_result_gets_only_three_updates(
    home, charter, bundle, history, monkeypatch
):
    monkeypatch.setattr(module.LocalTraining, "contribution", lambda _, weights: Update(weights, 1))
    backfill(Ledger(home.ledger), history[:6000], bundle)
    answered = 0
    while answered < 5 and (bank := Bank(home, charter)).is_ready():
        bank.contribute(answered := answered + 1, charter.weights)
    assert answered == 3


def test_a_bank_with_too_few_frauds_sits_out_and_judges_when_more_have_come(home, charter, bundle, history):
    bank, ledger = Bank(home, charter, least_labels=1), Ledger(home.ledger)
    backfill(ledger, history[:500], bundle)
    assert not bank.is_ready()
    bank.receive(1, charter.weights)
    assert not bank.wants(1)

    backfill(ledger, history[500:600], bundle)
    assert bank.wants(1)
    bank.receive(1, charter.weights)
    assert [event.kind for event in events(home)] == ["postponed"]


def test_a_bank_whose_model_does_not_match_is_refused_at_once(home, bundle):
    dollars = replace(bundle, contract=replace(bundle.contract, currency="USD"))
    with pytest.raises(InputError, match="its currency is EUR, not USD"):
        Bank(home, found_charter({"first": describe(dollars)}, members=1))


def test_a_founding_bank_has_updates_to_spare_without_new_labels_but_not_without_end(
    home, charter, bundle, history, monkeypatch
):
    monkeypatch.setattr(module.LocalTraining, "contribution", lambda _, weights: Update(weights, 1))
    backfill(Ledger(home.ledger), history[:6000], bundle)
    answered = 0
    while answered < 9 and (bank := Bank(home, charter, founding_rounds=3)).is_ready():
        bank.contribute(answered := answered + 1, charter.weights)
    assert answered == 6


def test_a_bank_whose_model_reads_no_sums_adopts_a_blend_that_does(tmp_path):
    table = payments(36, 1500, seed=3, merchants=600, breaches=150)
    split = Split.of(everyone := read_history([table]), "card_id", 8)
    own, settings = everyone[split.owners(everyone) == split.names[0]], Settings(home=tmp_path)
    first = train(Period(own[:2500], 0), contract_of(own, label_delay=DELAY), QUICK)[0]
    Registry(settings.registry).adopt(first := versioned(first), "Its first.")
    backfill(ledger := Ledger(settings.ledger), own, first)
    batch = everyone.transactions
    for day, sketch in daily_sketches(batch.times, keys_of(batch, MERCHANT), batch.amounts, everyone.labels):
        SharedSums(ledger, MERCHANT).keep(day, DailySum.of(sketch), DELAY)

    bank = Bank(settings, charter := found_charter({"first": describe(first)}, members=2, sharing=SHARING))
    weights = charter.weights
    for number in (1, 2):
        weights = bank.contribute(number, weights).weights
    bank.receive(2, weights)
    (event,) = events(settings)
    assert event.kind == "promoted", event.why
    assert event.scores.challenger > event.scores.champion + 0.1
    winner = Registry(settings.registry).load(event.version)
    assert winner.contract.derived == first.contract.derived + tuple(one.name for one in SHARING.statistics())
    bank.contribute(3, weights)  # and goes on from there
