"""Daily sums between real ledgers and a coordinator, with no network between them."""

import json
from dataclasses import replace
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.federation.bank_counts import BankCounts
from dubio.feedback.federation.daily_sums import DailySums
from dubio.feedback.federation.folders import Federation
from dubio.feedback.federation.messages import Answer, Question, Terms
from dubio.feedback.federation.node import Node
from dubio.feedback.federation.packing import Plain
from dubio.feedback.federation.remote import RemoteBanks
from dubio.feedback.federation.rounds import Rules
from dubio.feedback.federation.sealing import Adder, Sealed, SharingKey
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.ledger.rederivation import inputs_of
from dubio.feedback.ledger.shared_sums import SharedSums
from dubio.feedback.loop import Loop, Plan
from dubio.feedback.retraining.registry import Registry
from dubio.feedback.retraining.triggers import Triggers
from dubio.feedback.updaters.shared_outcomes import copy_sums
from dubio.infra.settings import Settings
from dubio.models.data.profiles import MERCHANT, Statistic
from dubio.models.federated.bank_profile import describe
from dubio.models.federated.spec import found_charter
from dubio.models.storage import load_bundle
from dubio.stream.profiles.engine import profiles_of
from dubio.stream.profiles.outcome_tables import BUCKET
from dubio.stream.profiles.sketch import CELLS, DailySum, cells_of
from dubio.stream.state.stores import MemoryStore, RedisStore
from tests.deployment import server_flags
from tests.feedback.federation.banks import START, Shifting
from tests.feedback.federation.merchants import DELAY, FIRST_DAY, SHARING, open_bank, payments, with_frauds_at
from tests.feedback.federation.test_node import Wire

SHOP = cells_of(["shop"])[0]


def key_in(folder, encrypted, secret=b"k" * 32):
    (file := folder / "sharing.key").write_bytes(secret)
    return SharingKey(file, SHARING, encrypted=encrypted)


def sketch(paid, frauds):
    counts = np.zeros((2, CELLS), np.uint32)
    counts[:, SHOP] = [[paid], [frauds]]
    return counts


def on_the_wire(sealed):
    return np.frombuffer(msgspec.msgpack.decode(sealed, type=Sealed).counts, "<u4").reshape(2, CELLS)


def added(*sealed, encrypted):
    adder = Adder(SHARING, encrypted=encrypted)
    for one in sealed:
        adder.add(one)
    return adder.total()


@pytest.mark.parametrize("encrypted", [False, True])
def test_a_sum_is_exact_and_no_bank_adds_more_than_its_cap(encrypted, tmp_path):
    key = key_in(tmp_path, encrypted)
    sealed = [key.seal(7, [sketch(*counts)]) for counts in ((10, 1), (7, 0), (600, 500))]
    (total,) = key.open(7, added(*sealed, encrypted=encrypted))
    np.testing.assert_array_equal(total, sketch(10 + 7 + 6, 1 + 0 + 5))


def test_a_coordinator_that_can_read_caps_a_bank_that_does_not(tmp_path):
    key = key_in(tmp_path, False)
    lax = SharingKey(tmp_path / "sharing.key", replace(SHARING, cap=1000), encrypted=False)
    (total,) = key.open(
        7, added(key.seal(7, [sketch(90, 0)]), lax.seal(7, [sketch(900, 900)]), encrypted=False)
    )
    np.testing.assert_array_equal(total, sketch(95, 5))


def test_a_bank_refuses_an_encrypted_sum_that_is_too_large_of_too_few_or_of_another_day(tmp_path):
    key = key_in(tmp_path, True)
    lax = SharingKey(tmp_path / "sharing.key", replace(SHARING, cap=1000), encrypted=True)
    honest = [key.seal(7, [sketch(9, 0)]) for _ in range(3)]
    for day, parts, words in (
        (7, [*honest[:2], lax.seal(7, [sketch(16, 16)])], "more than its banks may add"),
        (7, honest[:2], "fewer than 3 banks"),
        (8, honest, "more than its banks may add"),
    ):
        with pytest.raises(ValueError, match=words):
            key.open(day, added(*parts, encrypted=True))


def test_an_ids_cells_on_the_wire_depend_on_the_key_and_the_day(tmp_path):
    keys = [key_in(tmp_path, False, letter * 32) for letter in (b"a", b"b")]
    sent = [keys[0].seal(7, [sketch(1, 0)]), keys[0].seal(8, [sketch(1, 0)]), keys[1].seal(7, [sketch(1, 0)])]
    assert len({*SHOP, *(cell for one in sent for cell in np.flatnonzero(on_the_wire(one)[0]))}) == 12


def test_encrypted_counts_are_uniform_noise_and_never_the_same_twice(tmp_path):
    key = key_in(tmp_path, True)
    first, second = (on_the_wire(key.seal(7, [sketch(1, 1)])) for _ in range(2))
    assert (first == second).sum() < 3
    assert np.unpackbits(first.view(np.uint8)).reshape(-1, 32).mean(0) == pytest.approx(0.5, abs=0.003)


@pytest.fixture
def bundle(sharing_model):
    return load_bundle(sharing_model)


@pytest.fixture
def banks(bundle, tmp_path):
    """Three days of each, of which only the first has closed. On each, bank n has n frauds at the shop."""
    tables = {name: with_frauds_at("shop", payments(3, 30, n), n) for n, name in enumerate("abc", 1)}
    return {name: open_bank(Settings(home=tmp_path / name), bundle, table) for name, table in tables.items()}


@pytest.fixture
def nodes(banks, bundle, tmp_path):
    charter, key = found_charter({"a": describe(bundle)}, members=1, sharing=SHARING), key_in(tmp_path, False)
    return {
        name: Node(Shifting(), Terms("5c1f"), START, Plain(), BankCounts(settings, charter, key))
        for name, settings in banks.items()
    }


def exchange(nodes, present, folder, deadline, enrolled="abc"):
    remote = RemoteBanks(Wire({name: nodes[name] for name in present}), Terms("5c1f"), Plain(), deadline)
    return DailySums(Federation(folder), remote, SHARING, least_banks=2).exchange(enrolled)


def frauds_at_the_shop(settings):
    table = SharedSums(Ledger(settings.ledger), MERCHANT).table(range(FIRST_DAY, FIRST_DAY + 9))
    return np.frombuffer(table.get(str(SHOP[0]), b""), BUCKET)["frauds"].tolist()


def test_a_day_waits_for_an_absent_bank_and_needs_a_quorum(banks, nodes, tmp_path):
    assert exchange(nodes, "a", tmp_path, deadline=0)
    assert not exchange(nodes, "ab", tmp_path, deadline=600)
    assert frauds_at_the_shop(banks["a"]) == []
    assert exchange(nodes, "abc", tmp_path, deadline=600)
    assert [frauds_at_the_shop(bank) for bank in banks.values()] == [[6]] * 3


def test_a_bank_that_comes_after_the_deadline_gets_the_sum_and_the_day_is_not_added_again(
    banks, nodes, tmp_path
):
    exchange(nodes, "ab", tmp_path, deadline=0)
    exchange(nodes, "abc", tmp_path, deadline=0)
    assert [frauds_at_the_shop(bank) for bank in banks.values()] == [[3]] * 3


def test_a_day_waits_for_a_bank_that_is_too_busy_to_count_it(banks, nodes, tmp_path):
    def busy(message):
        is_count = msgspec.msgpack.decode(message, type=Question).kind == "count"
        return msgspec.msgpack.encode(Answer(refusal="it is busy")) if is_count else nodes["c"](message)

    assert not exchange(nodes | {"c": busy}, "abc", tmp_path, deadline=600)
    assert exchange(nodes, "abc", tmp_path, deadline=600)
    assert frauds_at_the_shop(banks["a"]) == [6]


def test_the_counts_of_a_minority_do_not_stand_for_the_federations(banks, nodes, tmp_path, caplog):
    exchange(nodes, "ab", tmp_path, deadline=0, enrolled="abcde")
    assert frauds_at_the_shop(banks["a"]) == []
    assert "have not closed it: c, d, e" in caplog.text


def test_a_bank_counts_no_day_that_is_open_or_has_its_sum(nodes, tmp_path):
    def counts(day):
        question = msgspec.msgpack.encode(Question("count", Terms("5c1f"), day=day))
        return msgspec.msgpack.decode(nodes["a"](question), type=Answer).yes

    assert [counts(FIRST_DAY), counts(FIRST_DAY + 1)] == [True, False]
    exchange(nodes, "abc", tmp_path, deadline=0)
    assert not counts(FIRST_DAY)


def test_unreadable_counts_are_left_out_of_the_sum(banks, nodes, tmp_path, caplog):
    answer = Answer(True, lacking=(FIRST_DAY,), countable=(FIRST_DAY,), counts=b"nonsense")
    exchange(nodes | {"c": lambda _: msgspec.msgpack.encode(answer)}, "abc", tmp_path, deadline=0)
    assert frauds_at_the_shop(banks["a"]) == [3]
    assert "without the message of c: it cannot be read" in caplog.text


def test_rows_that_were_scored_without_a_shared_feature_get_it_from_days_closed_by_then(
    banks, nodes, bundle, tmp_path, monkeypatch
):
    monkeypatch.setattr("dubio.feedback.ledger.rederivation.MOST_ROWS", 10)  # however large the ledger is
    monkeypatch.setattr("dubio.feedback.ledger.rederivation.BATCH", 40)
    exchange(nodes, "abc", tmp_path, deadline=0)
    contract = bundle.contract.extended([frauds := Statistic(MERCHANT, "shared_frauds", "1d")])
    rows = inputs_of(Ledger(banks["a"].ledger), np.arange(90), contract).to_pandas()
    np.testing.assert_array_equal(
        rows[rows.merchant_id == "shop"][f"derived.{frauds.name}"], [np.nan, np.nan, 6]
    )


def test_redis_gets_each_new_day_and_all_days_again_after_a_loss(settings, bundle):
    ledger, store, (shared,) = (
        Ledger(settings.ledger),
        RedisStore(settings),
        profiles_of(bundle.contract).shared,
    )

    def copied():
        copy_sums(ledger, store, shared)
        stored = store.read({shared.table: [str(SHOP[0])]})[0][shared.table]
        return np.frombuffer(stored[str(SHOP[0])], BUCKET).tolist()

    (sums := SharedSums(ledger, MERCHANT)).keep(FIRST_DAY + 1, DailySum.of(sketch(5, 2)), DELAY)
    assert copied() == [(FIRST_DAY + 1, 5, 2)]
    sums.keep(FIRST_DAY, DailySum.of(sketch(4, 1)), DELAY)
    assert copied() == (both := [(FIRST_DAY, 4, 1), (FIRST_DAY + 1, 5, 2)])
    store.clear(shared.table)
    assert copied() == both


def test_retention_deletes_old_sums_and_the_bank_does_not_fetch_them_again(banks, nodes, tmp_path):
    exchange(nodes, "abc", tmp_path, deadline=0)
    ledger, registry = Ledger(banks["a"].ledger), Registry(banks["a"].registry)
    SharedSums(ledger, MERCHANT).keep(FIRST_DAY + 1, DailySum.of(sketch(5, 2)), DELAY)
    assert frauds_at_the_shop(banks["a"]) == [6, 2]

    plan = Plan(triggers=Triggers(every=None), retention=DAY)
    with ledger.writing():
        Loop(plan, ledger, registry, lambda: MemoryStore({}), None).tick(ledger.now)
    exchange(nodes, "abc", tmp_path, deadline=0)
    assert frauds_at_the_shop(banks["a"]) == [2]


def test_an_erased_merchant_leaves_the_sums_and_one_that_shares_a_cell_keeps_its_counts(
    settings, bundle, capsys
):
    ledger, store = Ledger(open_bank(settings, bundle, payments(3, 30, 1)).ledger), RedisStore(settings)
    (shared,), counts = profiles_of(bundle.contract).shared, sketch(5, 2)
    counts[:, [SHOP[0], CELLS - 1]] += np.uint32([[7], [1]])
    (sums := SharedSums(ledger, MERCHANT)).keep(FIRST_DAY, DailySum.of(counts), DELAY)
    copy_sums(ledger, store, shared)

    def erased(*flags):
        command = ["erase", "--merchant", "shop", "--why", "Asked.", "--json", *server_flags(settings)]
        assert main([*command, *flags]) == 0
        return json.loads(capsys.readouterr().out)["removed"]["daily_sums"]

    assert [erased("--dry-run"), erased(), erased()] == [1, 1, 0]
    cells = [*map(str, SHOP), str(CELLS - 1)]
    for table in (sums.table([FIRST_DAY]), store.read({shared.table: cells})[0][shared.table]):
        found = [np.frombuffer(table.get(cell, b""), BUCKET).tolist() for cell in cells]
        assert found == [[(FIRST_DAY, 7, 1)], [], [], [(FIRST_DAY, 7, 1)]]


def test_a_day_that_waits_for_a_bank_is_tried_again_at_its_deadline_and_not_a_round_later(monkeypatch):
    coordinator = pytest.importorskip("dubio.feedback.federation.flare.coordinator")
    seconds, exchanges, rounds = [0], [], []

    def wait(pause):
        seconds[0] += pause
        return len(rounds) == 2

    monkeypatch.setattr(coordinator, "play_round", lambda *_: rounds.append(seconds[0]))
    cell, banks, log = (SimpleNamespace(enrolled="abc", deadline=600, rounds=[]),) * 3
    sums = SimpleNamespace(exchange=lambda _: exchanges.append(seconds[0]) or len(exchanges) > 1)
    coordinator._play(cell, banks, sums, log, Rules(), 86_400, SimpleNamespace(wait=wait))
    assert np.diff(exchanges).tolist() == [600, 85_800]
    assert np.diff(rounds).tolist() == [86_400]
