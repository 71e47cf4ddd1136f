"""`dubio rules test`, `suggest` and `hits`."""

import json
import shutil
import tomllib

import pandas as pd
import pytest

from benchmarks.attacks import attack
from dubio.cli.app import main
from dubio.clock import DAY
from dubio.infra.settings import Settings
from dubio.offline.options import Reading
from dubio.offline.period import Period
from dubio.offline.rule_tests import as_ledger

RULES = """
[[list]]
name = "regulars"
field = "card_id"
values = ["c-1", "c-2"]
then = "approve"

[[rule]]
name = "large"
when = "amount > 150 AND channel = 'online'"
then = "decline"
"""


@pytest.fixture
def dubio(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "rules.toml").write_text(RULES)

    def run(*arguments, status=0):
        assert main(["rules", *map(str, arguments)]) == status
        return capsys.readouterr()[status != 0]

    return run


def test_a_files_rules_are_tested_on_a_history_with_its_labels(dubio, history_file, model):
    rows = pd.read_parquet(history_file).query("timestamp >= '2025-02-01T00:00Z'")
    hits = rows.query("amount > 150 and channel == 'online'")
    for scoring in ([], ["--model", model]):
        printed = dubio("test", "rules.toml", history_file, "--from", "2025-02-01", "--json", *scoring)
        regulars, large = json.loads(printed)["rules"]
        assert regulars["hit"]["payments"] == rows.card_id.isin(["c-1", "c-2"]).sum()
        assert (large["payments"], large["hit"]["payments"]) == (len(rows), len(hits))
        assert large["hit"]["precision"] == pytest.approx(hits.is_fraud.mean())
        assert large["by_rules"] == hits.card_id.isin(["c-1", "c-2"]).sum()
        assert bool(large["by_model"]) == bool(scoring)
        assert large["needs_confirmation"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--when", "chanel = 'online'"], 'Did you mean "channel"?'),
        (["--when", "fraud_probability > 0.5"], "Give --model"),
        (["--when", "card_id IN list('staff')"], "no such list"),
        (["rules.toml", "--rule", "larg"], 'Did you mean "large"?'),
    ],
)
def test_a_mistake_is_refused(dubio, history_file, flags, complaint):
    assert complaint in dubio("test", *flags, history_file, status=2)


def test_a_suggested_rule_is_printed_as_a_file_that_can_be_tested(dubio, history_file, tmp_path):
    assert "There is no ledger" in dubio("suggest", status=2)
    payments = pd.read_parquet(history_file)
    attacked = attack("one device", payments, pd.Timestamp("2025-02-12T00:00Z"), seed=0, count=50)
    with as_ledger(Period.read([pd.concat([payments, attacked])], Reading()), None, DAY) as ledger:
        shutil.copytree(ledger.folder, Settings().ledger)

    stated = dubio("suggest", *attacked.transaction_id[:20]).split("\n\n")[1]
    (tmp_path / "suggested.toml").write_text(stated)
    assert f"{tomllib.loads(stated)['rule'][0]['name']}: decline when" in dubio("test", "suggested.toml")
    assert "no more than usual" in dubio("suggest", "--surge")
    assert json.loads(dubio("hits", "--json")) == {"rules": {}}
