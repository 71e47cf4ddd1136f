"""The index, the sample and the sums change how much is read, and never an answer."""

import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from xxhash import xxh3_64_intdigest

from dubio.clock import DAY, HOUR
from dubio.feedback.ledger import accusations, tables
from dubio.feedback.ledger.accusations import Accusations
from dubio.feedback.ledger.derived import entity_index, index, sample, traffic, trailing
from dubio.feedback.ledger.erasure import Traces
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.ledger.storage import parquet
from dubio.feedback.ledger.storage.parts import Shape
from tests.feedback.ledgers import label_rows, scored_rows

DAYS, A_DAY = 20, 500
IDS = pa.schema({"transaction_id": pa.string()})


@pytest.fixture(scope="module", autouse=True)
def small():
    """All sizes are such that a few thousand rows reach every level."""
    with pytest.MonkeyPatch.context() as patch:
        for module in (tables, sample, traffic, accusations, entity_index):
            patch.setattr(module, "ROWS_BEHIND", 600)
        for module in (tables, sample, accusations):
            patch.setattr(module, "LABELS_BEHIND", 30)
        patch.setattr(trailing, "STEP", 400)
        patch.setattr(index, "LARGEST", 1500)
        patch.setattr(sample, "FEWEST_ROWS", 1000)
        patch.setattr(tables, "SCATTERED", 5)
        patch.setattr(tables, "_DATED", tables._DATED._replace(row_group=64))
        for module in (index, sample):
            patch.setattr(module, "SHAPE", Shape(*module.SHAPE[:3], row_group=64))
        yield


@pytest.fixture(scope="module")
def payments():
    """Some come late, and the labels of some come before them."""
    rng, count = np.random.default_rng(0), DAYS * A_DAY
    rows = pd.DataFrame({"id": [f"t{n}" for n in range(count)], "arrives": np.arange(count) // A_DAY})
    late = rng.integers(1, 4, count) * (rng.random(count) < 0.02)
    return rows.assign(
        day=100 + np.arange(count) / A_DAY - late,
        card=np.where(rng.random(count) < 0.3, "busy", rng.integers(0, 900, count).astype(str)),
        reviewed=rng.random(count) < 0.01,
        heard=np.where(rng.random(count) < 0.03, rows.arrives + rng.integers(-1, 8, count), -1),
    )


@pytest.fixture(scope="module")
def written(payments, small, tmp_path_factory):
    ledger = Ledger(tmp_path_factory.mktemp("ledger"))
    follower, snapshots = Accusations(ledger, 60 * DAY, 10**6, saved=True), []
    for day, own in payments.groupby("arrives"):
        now, heard = (101 + day) * DAY, payments[payments.heard == day]
        rows = scored_rows(own.id, own.day, reviewed=own.reviewed, card_id=own.card.to_numpy(object))
        ledger.scored.append(rows, {}, now)
        ledger.labels.append(label_rows(heard.id.tolist(), 100.5 + day), {}, now)
        snapshots.append(ledger.snapshot())
        if day < DAYS - 1:  # so that the derived tables trail
            ledger.tidy(0)
            follower.follow(snapshots[-1])
    return ledger.folder, snapshots


@pytest.fixture
def ledger(written, tmp_path):
    return Ledger(shutil.copytree(written[0], tmp_path / "ledger"))


@pytest.fixture
def rows_read(monkeypatch):
    def counted(self, names, groups):
        counts.append(len(rows := read(self, names, groups)) * len(names))
        return rows

    counts, read = [], parquet.ParquetFile.read
    monkeypatch.setattr(parquet.ParquetFile, "read", counted)
    return counts


def frauds_of(payments, day=DAYS - 1):
    return payments[payments.heard.between(0, day) & (payments.arrives <= day)]


def test_the_index_finds_every_id_and_card_by_reading_a_small_part(ledger, payments, rows_read):
    assert len({part.key.high - part.key.low for part in ledger.payment_index.table.parts()}) > 1
    assert ledger.find(["t4321", "nobody"], IDS)["entry"].to_pylist() == [4321]
    assert sum(rows_read) < len(payments) / 2
    assert ledger.find(payments.id.tolist(), IDS)[0].to_pylist() == payments.id.tolist()
    for card in ("busy", "7"):
        own = payments[(payments.card == card) & (payments.day >= 110)]
        assert ledger.find([card], IDS, by="card_id", since=110 * DAY)[0].to_pylist() == own.id.tolist()
    labelled = payments.id[payments.heard.between(0, DAYS - 1)].tolist()
    assert sorted(ledger.find_labels(payments.id.tolist())[0].to_pylist()) == sorted(labelled)


@pytest.mark.parametrize(("day", "most"), [(DAYS - 1, 300), (DAYS - 1, 3000), (12, 300)])
def test_a_sample_is_every_fraud_and_review_and_the_others_by_their_hashes(
    ledger, written, payments, day, most
):
    there = payments[payments.arrives <= day]
    every, is_whole = len(there) / most, there.reviewed | there.id.isin(frauds_of(payments, day).id)
    is_drawn = np.array([xxh3_64_intdigest(one.encode()) / 2**64 * every < 1 for one in there.id])
    expected = dict(
        zip(there.id[is_whole | is_drawn], np.where(is_whole, 1, every)[is_whole | is_drawn], strict=True)
    )

    facts = ledger.facts(written[1][day], most=most)
    assert len(facts) == len(expected)
    assert dict(zip(facts.transaction_id, facts.stands_for, strict=True)) == expected
    assert ledger.rows(facts.entry.to_numpy(), IDS)[0].to_pylist() == facts.transaction_id.tolist()


def test_a_small_sample_reads_a_fraction_of_what_the_ledger_alone_takes(ledger, rows_read):
    def cost():
        rows_read.clear()
        facts = (own := Ledger(ledger.folder)).facts(own.snapshot(), most=100)
        own.rows(facts.entry.to_numpy(), scored_rows([], []).schema)
        return sum(rows_read)

    ledger.tidy(0)
    with_sample = cost()
    shutil.rmtree(ledger.folder / "derived")
    assert with_sample < cost() / 4


def test_hourly_sums_count_every_decision(ledger, payments):
    found = ledger.hourly_routes(ledger.snapshot(), int(105.301 * DAY))
    own = payments[payments.day >= 105.301]
    hours, routes = (own.day * DAY).astype(int) // HOUR * HOUR, np.where(own.reviewed, "review", "approved")
    assert (
        found.set_index(["hour", "route"]).decisions.to_dict()
        == own.groupby([hours, routes]).size().to_dict()
    )


def test_a_start_goes_on_from_the_saved_accusations(ledger, payments, rows_read):
    def started(saved):
        rows_read.clear()
        found = Accusations(ledger, 60 * DAY, 10**6, saved=saved).follow(ledger.snapshot())
        return found.reset_index(drop=True), sum(rows_read)

    (anew, whole), (resumed, missed) = started(False), started(True)
    assert set(resumed.transaction_id) == set(frauds_of(payments).id)
    pd.testing.assert_frame_equal(resumed, anew, check_dtype=False)
    assert missed < whole


def test_retention_reaches_the_copies(ledger, payments):
    for _ in range(12):
        ledger.tidy(110 * DAY)
    assert min(table.oldest for table in (ledger.sample.table, ledger.traffic.table)) >= 109 * DAY
    assert ledger.find(payments.id.tolist(), IDS)[0].to_pylist() == payments.id[payments.day >= 110].tolist()


def test_derived_tables_that_are_ahead_of_a_restored_ledger_are_made_again(ledger):
    shutil.rmtree(ledger.folder / "scored")
    with ledger.writing():
        ledger.scored.append(scored_rows([f"new{n}" for n in range(12_000)], 119), {}, 120 * DAY)
        ledger.tidy(0)
    assert ledger.find(["new5", "t5"], IDS)[0].to_pylist() == ["new5"]
    assert all(name.startswith("new") for name in ledger.facts(ledger.snapshot(), most=100).transaction_id)


def test_an_erased_card_is_in_no_file_and_no_key_and_the_others_stay(ledger, payments):
    own = payments[payments.card == "busy"]
    Traces.of(ledger, "card_id", "busy").remove(ledger)
    ledger.vacuum(at_once=True)

    gone = {"busy", *own.id, *index.keys_of(pa.array(["busy"]), "card_id"), *index.keys_of(pa.array(own.id))}
    files = [file for file in ledger.folder.rglob("*.parquet") if file.parent.name != "_delta_log"]
    for rows in map(pq.read_table, files):
        for name in {"transaction_id", "card_id", "key"} & set(rows.column_names):
            assert gone.isdisjoint(rows[name].to_pylist())
    facts, others = ledger.facts(ledger.snapshot()), payments.drop(own.index)
    assert sorted(facts.entry) == others.index.tolist()
    assert set(facts.transaction_id[facts.label == 1]) == set(frauds_of(others).id)
    assert ledger.find(payments.id.tolist(), IDS)[0].to_pylist() == others.id.tolist()
