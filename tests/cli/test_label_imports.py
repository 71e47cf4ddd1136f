"""Files of chargebacks as `dubio labels import` sends them, and how many of their ids match a payment."""

import json
import shlex
from pathlib import Path

import pytest

from dubio.cli.app import main
from dubio.clock import DAY
from dubio.feedback.ledger.ledger import Ledger
from dubio.infra.kafka import topics
from dubio.infra.settings import Settings
from dubio.offline import publishing
from tests.feedback.ledgers import label_rows, scored_rows

FILES = Path(__file__).parents[1] / "cases" / "labels"
REASONS = 'reason-codes.csv --label-time "Report date"'


@pytest.fixture
def sent(monkeypatch):
    """The id and verdict of each label that would have gone to Kafka."""
    labels = []

    def publish(_, events, *__):
        messages = (json.loads(event.record.value) for event in events)
        labels.extend((one["transaction_id"], one["is_fraud"]) for one in messages)

    monkeypatch.setattr(topics, "require_topics", lambda *_: None)
    monkeypatch.setattr(publishing, "publish", publish)
    return labels


@pytest.fixture
def labels(sent, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(FILES)

    def run(command):
        status = main(["labels", *shlex.split(command), "--home", str(tmp_path)])
        printed = capsys.readouterr()
        return (status, printed.err) if status else printed.out

    return run


@pytest.fixture
def ledger(tmp_path):
    return Ledger(Settings(home=tmp_path).ledger)


def test_an_unused_column_of_yes_and_no_is_refused(labels, sent):
    command = "import other-label-column.csv --label-time reported"
    status, message = labels(command)
    assert (status, sent) == (2, [])
    assert '"has_chargeback"' in message
    assert "--label" in message
    labels(f"{command} --label has_chargeback")
    assert sent == [("h1", False), ("h2", False), ("h3", True), ("h4", False)]
    assert "4 of fraud" in labels(f"{command} --all-fraud")


@pytest.mark.parametrize(
    ("words", "verdicts"),
    [
        ("--fraud-words 10.4 --genuine-words 12.6,13.1", [False, False, True, True]),
        ("--fraud-words 10.* --genuine-words 1*", [False, False, True, True]),
        ("--fraud-words '10.4 card-absent fraud' --unknown-words *", [True, True]),
    ],
)
def test_reason_codes_say_which_disputes_are_fraud(labels, sent, words, verdicts):
    labels(f'import {REASONS} --label "Reason code" {words}')
    assert [verdict for _, verdict in sent] == verdicts


def test_unused_reason_codes_are_warned_of(labels, caplog):
    assert "4 of fraud" in labels(f"import {REASONS}")
    assert '"Reason code"' in caplog.text
    assert "--fraud-words" in caplog.text


def test_a_reversal_at_the_time_of_its_chargeback_is_refused_with_its_id(labels, sent):
    words = "--label event --fraud-words Chargeback --genuine-words Reversed"
    status, message = labels(f"import reversal-same-day.csv --label-time reported {words}")
    assert (status, sent) == (2, [])
    assert '"r1", "r2" have' in message


def test_an_import_counts_the_ids_that_match_a_payment(labels, ledger):
    assert "There is no ledger" in labels(f"import {REASONS}")
    assert json.loads(labels(f"import {REASONS} --json"))["matched"] is None
    ledger.scored.append(scored_rows(["t-0050000", "t-0050001 ", "other"], 1), {}, DAY)
    assert json.loads(labels(f"import {REASONS} --json")) == {
        "labels": 4,
        "frauds": 4,
        "matched": 2,
        "unmatched": 2,
    }
    assert "2 match a payment in the ledger, and 2 do not" in labels(f"import {REASONS}")


def test_status_counts_the_labels_that_wait_for_their_payment(labels, ledger):
    ledger.labels.append(label_rows(["a", "a", "b", "c"], [2, 3, 2, 99]), {}, 3 * DAY)
    assert "0 match a payment in the ledger, and 3 wait" in labels("status")
    ledger.scored.append(scored_rows(["a", "d"], 1), {}, 3 * DAY)
    found = json.loads(labels("status --json"))
    assert (found["matched"], found["unmatched"]) == (1, 2)


def test_ids_that_an_earlier_release_stored_with_spaces_still_join(ledger):
    ledger.scored.append(scored_rows(["a  ", "b", " c "], 1), {}, 3 * DAY)
    ledger.labels.append(label_rows(["a", "b ", " c "], 2), {}, 3 * DAY)
    facts = ledger.facts(ledger.snapshot())
    assert dict(zip(facts.transaction_id, facts.label, strict=True)) == {"a": 1, "b": 1, "c": 1}
    assert ledger.standing_of(["a"], 0).query("is_fraud").transaction_id.tolist() == ["a"]
    assert ledger.without_payment(["a", "b", "c", "d"]) == ["d"]
