"""`dubio erase` beside running services, and what a rebuild from Kafka then brings back."""

import json
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from redis import Redis
from sqlalchemy import delete, func, select
from sqlalchemy.exc import DBAPIError

from dubio import clock
from dubio.cli.app import main
from dubio.clock import DAY
from dubio.errors import InputError
from dubio.feedback.erasure import Subject, _keys
from dubio.feedback.ledger.erasure import Traces, without_erased
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.review import outbox
from dubio.feedback.review.auth import audit
from dubio.feedback.review.db import tables
from dubio.feedback.review.db.database import Database
from dubio.feedback.review.db.erasure import Records
from dubio.infra.kafka.topics import Topic
from dubio.models.data.profiles import Counter
from dubio.stream.erasures import Erasure, Erasures, digest_of
from dubio.stream.profiles.engine import profiles_of
from dubio.stream.state.answers import _unframed
from dubio.stream.state.shards import open_store
from tests.conftest import wait_until
from tests.deployment import decisions, feedback, read, scorer, send, server_flags, wait_until_decided
from tests.feedback.ledgers import label_rows, scored_rows
from tests.stream.batches import VISA, VISA_TOKEN

pytestmark = pytest.mark.long

ERASED, KEPT = re.compile(rf"{VISA_TOKEN}|mine-\d".encode()), re.compile(rb"another-card|other-\d")


def stored(settings, database):
    """Every file, key and table by its place, with what is compressed unpacked."""
    found = {"models": b"".join(one.key() + (one.value() or b"") for one in read(settings, Topic.MODELS))}
    redis = Redis.from_url(settings.redis)
    for key in redis.scan_iter(f"{settings.prefix}*"):
        value = redis.get(key) or b""
        found[key] = key + (repr(list(_unframed(value))).encode() if b":answers:" in key else value)
    for file in {*settings.shared.glob("**/*"), *settings.home.glob("**/*")}:
        if not (isinstance(file, Path) and file.is_dir()):
            content = found[file] = file.read_bytes()
            if file.name.endswith(".parquet"):
                found[file] += repr(pq.read_table(pa.BufferReader(content)).to_pylist()).encode()
    with database.reading() as turn:
        for table in tables.metadata.sorted_tables:
            found[table.name] = repr(turn.sql.execute(select(table)).all()).encode()
    return found


def places(pattern, found):
    return {str(place) for place, content in found.items() if pattern.search(content)}


def count(database, table, *conditions):
    with database.reading() as turn:
        return turn.sql.scalar(select(func.count()).select_from(table).where(*conditions))


@pytest.fixture
def deployment(request, settings, database_url):
    """With SQLite in a folder, and with PostgreSQL on S3."""
    return (
        replace(request.getfixturevalue("s3")(settings), database=database_url) if database_url else settings
    )


def test_nothing_of_an_erased_card_is_left_and_no_rebuild_brings_it_back(deployment, model, capsys, tmp_path):
    def pay(card, *names):
        """Without features, so that they are reviewed."""
        payment = {
            "timestamp": clock.now() - 1000 * len(names),
            "amount": 20,
            "card_id": card,
            "merchant_id": "m",
        }
        send(settings, *((card, json.dumps(payment | {"transaction_id": name})) for name in names))

    def erase(*flags):
        capsys.readouterr()
        assert (
            main(
                [
                    "erase",
                    "--card",
                    VISA,
                    "--why",
                    f"{VISA_TOKEN} asked.",
                    "--json",
                    *flags,
                    *server_flags(settings),
                ]
            )
            == 0
        )
        return json.loads(capsys.readouterr().out)

    def is_settled(rows, erased_cases, listed):
        assert service.poll() is None
        settled = count(database, tables.cases, tables.cases.c.settled_at.is_not(None))
        held = len(Ledger(settings.ledger).scored.read(pa.schema({"entry": pa.int64()})))
        counts = held, settled, count(database, tables.list_entries), count(database, tables.outbox)
        return counts == (rows, len(read(settings, Topic.REVIEW)) - erased_cases, listed, 0)

    settings, flags = deployment, ("--retrain-every", "never")
    pay(VISA, "mine-1", "mine-2")
    pay("another-card", "other-1")
    label = {"is_fraud": True, "source": "chargeback", "timestamp": clock.now()}
    send(
        settings,
        *((None, json.dumps(label | {"transaction_id": n})) for n in ("mine-1", "other-1")),
        topic=Topic.LABELS,
    )
    with (
        closing(Database(settings)) as database,
        scorer(settings, model, "--review-window", "1s") as scoring,
        feedback(settings, *flags) as service,
    ):
        wait_until(lambda: is_settled(3, 0, 2), pause=0.3)
        assert erase("--dry-run")["removed"]["payments"] == 2
        before = " ".join(places(ERASED, stored(settings, database)))
        assert all(
            one in before for one in ("scored", "labels", ":card:", ":answers:", "cases", "audit", "list_")
        )

        if not isinstance(settings.ledger, Path):
            elsewhere = server_flags(replace(settings, home=tmp_path / "laptop"))
            assert main(["erase", "--card", VISA, "--why", "Asked.", *elsewhere]) == 2
            assert "Run this command there" in capsys.readouterr().err
        with database.writing() as turn:
            audit.record_lookup(turn, "ana", "mine-1")
        report = erase()
        expected = {"payments": 2, "labels": 1, "answers": 2, "cases": 2, "list_entries": 1}
        assert ({kind: report["removed"][kind] for kind in expected}, report["lists"]) == (
            expected,
            ["fraud-cards"],
        )
        assert report["kafka"][Topic.TRANSACTIONS.named(settings)] > clock.stamp(clock.now() + 35 * DAY)
        pay("another-card", "other-2")  # which the service takes in once it has its turn again
        wait_until(lambda: is_settled(2, 2, 1), pause=0.3)
        (history := tmp_path / "history.csv").write_text(
            f"transaction_id,timestamp,amount,card_id,is_fraud\nmine-3,2026-01-01,5,{VISA},1\n"
        )
        assert main(["backfill", str(history), *server_flags(settings)]) == 0
        assert "left out 1 " in capsys.readouterr().out
    with closing(Database(settings)) as database:
        assert places(ERASED, found := stored(settings, database)) == set()
        assert {"cases", "list_entries", "audit"} < places(KEPT, found)

    redis = Redis.from_url(settings.redis)
    redis.delete(*redis.keys(f"{settings.prefix}*"))
    for file in list(settings.ledger.glob("**/*")):
        if not (isinstance(file, Path) and file.is_dir()):
            file.unlink()
    settings = replace(settings, home=tmp_path / "new", storage=str(settings.shared), database="")
    with (
        closing(Database(settings)) as database,
        scorer(settings, model, "--review-window", "1s") as scoring,
        feedback(settings, *flags) as service,
    ):
        for number in range(9):  # so that every partition is rebuilt
            pay(f"card-{number}", f"later-{number}")
        wait_until_decided(settings, scoring)
        wait_until(lambda: is_settled(11, 2, 1), pause=0.3)
    with closing(Database(settings)) as database:
        assert places(ERASED, found := stored(settings, database)) == set()
    assert any(":card:another-card" in place for place in places(KEPT, found))
    finals = [one["transaction_id"] for one in decisions(settings) if one["route"] != "review"]
    assert len(finals) == len(set(finals)) == 13


def test_a_feature_is_found_in_its_column_among_the_kept_ones_and_in_a_supplement(ledger):
    def kept(*devices):
        return {"kept": [json.dumps({"Device": one}) for one in devices]}

    batches = [
        scored_rows(list("ab"), 1, card_id=list("12"), **{"features.device": [" Phone", "tablet"]}),
        scored_rows(list("cde"), [2, 2, 9], card_id=list("345"), **kept("PHONE", None, "phone")),
        scored_rows(["a"], 3, card_id=["6"]),  # of another history
    ]
    for rows in batches:
        ledger.scored.append(rows, {}, 9 * DAY)
    ledger.supplements.append(scored_rows(["d"], 2, **kept("phone")), {}, 9 * DAY)
    ledger.labels.append(label_rows(list("abcd"), 4), {}, 9 * DAY)

    (traces := Traces.of(ledger, "device", "phone")).remove(ledger)
    assert traces.counts() == {"payments": 4, "labels": 2, "supplements": 1}
    facts = ledger.facts(ledger.snapshot())
    assert facts[["transaction_id", "entry", "label"]].to_numpy().tolist() == [["b", 1, 1], ["a", 5, 1]]

    erasures = Erasures([Erasure("device", digest_of("device", "phone"), until=5 * DAY)])
    again = [without_erased(rows, erasures)["transaction_id"].to_pylist() for rows in batches]
    assert again == [["b"], ["d", "e"], ["a"]]


def test_an_open_case_or_an_unsent_decision_holds_an_erasure_up_and_the_trail_stays_append_only(office, ana):
    case, _ = office.open("t-1", card="the-first-card"), office.open("t-2", card="the-first-card-2")
    with office.writing() as turn:
        audit.record(turn, "ana", "added to a list", "staff: the-first-card, the-first-card-2.")
        with pytest.raises(InputError, match="1 of its cases are still open"):
            Records.of(turn, "card_id", "the-first-card", []).require_settled(turn)
    office.decide(ana, case, True)
    with office.writing() as turn:
        with pytest.raises(InputError, match="still to be sent"):
            (records := Records.of(turn, "card_id", "the-first-card", [])).require_settled(turn)
        outbox.remove(turn, [row.id for row in outbox.waiting(turn, *Topic)])
        assert records.remove(turn) == 1
        assert "staff: (erased), the-first-card-2." in [one.detail for one in audit.latest(turn, 10)]
    assert (count(office, tables.cases), count(office, tables.verdicts)) == (1, 0)
    with pytest.raises(DBAPIError, match="append-only"), office.writing() as turn:
        turn.sql.execute(delete(tables.audit))


def test_the_column_that_dubio_toml_names_for_training_is_no_card_to_erase(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DUBIO_MERCHANT", "shop")
    Path("dubio.toml").write_text('card = "card1"')
    assert main(["erase", "--why", "A request."]) == 2
    assert "Say what to erase" in capsys.readouterr().err


def test_a_profile_of_several_columns_is_found_without_the_ledger(settings, bundle):
    pair = Counter(entity=("merchant_id", "card_id"), measure="count", window="1h")
    (table,) = profiles_of(bundle.contract.declaring([]).counting([pair])).traffic.keys() - {"card"}
    keys = ["m\x1fc[1]*", "m\x1fc[1]*2", "c[1]*\x1fother"]
    (store := open_store(settings)).put(table, dict.fromkeys(keys, b"profile"))
    found = _keys(Subject("card_id", "c[1]*"), store, {bundle.contract.counting([pair])})
    assert found[table] == keys[:1]
