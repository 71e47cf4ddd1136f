"""`dubio rules` and `dubio lists`, on a database without any service."""

import csv
import io
import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from dubio.cli.app import main
from dubio.feedback.rules import versions
from dubio.infra.settings import Settings
from dubio.stream.rules.definitions import Rule
from tests.feedback.review.reviews import Office

BIG = '[[rule]]\nname = "big"\nwhen = "amount > 1000"\nthen = "decline"\nuntil = 2999-01-01\n'
SHOPS = '[[list]]\nname = "shops"\nfield = "merchant_id"\nthen = "review"\nvalues = ["m-1", "=1+1"]\n'


@pytest.fixture
def dubio(tmp_path, capsys, monkeypatch):
    """Gives what a command printed: JSON, or the complaint of one that was refused."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, file=None):
        if file is not None:
            (tmp_path / "rules.toml").write_text(file)
        code = main([*arguments, *["rules.toml"] * (file is not None), "--json"])
        printed = capsys.readouterr()
        return printed.err if code else json.loads(printed.out)

    return run


def in_console(rule):
    with closing(Office(Settings())) as office:
        base, eva = office.do(versions.current), office.hire(rule.name, "analyst")
        office.do(versions.change, eva, base.rulebook.having(rule), "", based_on=base.number)


def names(dubio):
    return [rule["name"] for rule in dubio("rules", "list")["rules"]]


def test_a_file_replaces_its_own_rules_and_not_those_of_the_console(dubio):
    assert dubio("rules", "apply", file=BIG + SHOPS)["added"] == ["shops", "big"]
    assert dubio("rules", "apply", file=BIG + SHOPS)["version"] == 1
    in_console(urgent := Rule(name="urgent", when="amount < 1", then="decline"))
    applied = dubio("rules", "apply", file=SHOPS)
    assert (applied["deleted"], applied["kept"], names(dubio)) == (["big"], ["urgent"], ["urgent"])

    assert dubio("rules", "rollback")["added"] == ["big"]
    in_console(replace(urgent, name="big"))
    assert "would undo what was written in the console: big" in dubio("rules", "apply", file=BIG)
    dubio("rules", "apply", "--overwrite", file=BIG)
    assert names(dubio) == ["big"]
    assert [one["version"] for one in dubio("rules", "history")["versions"]] == [6, 5, 4, 3, 2, 1]


def test_what_is_listed_can_be_applied_unchanged(dubio, capsys):
    in_console(Rule(name="odd", when="\"a b\" = 'x\\y'\n OR amount < 1", then="review", note="é😀\x1b"))
    dubio("rules", "apply", file=BIG + SHOPS)
    before = dubio("rules", "list")
    assert main(["rules", "list"]) == 0
    text = capsys.readouterr().out
    assert "\x1b" not in text
    dubio("rules", "apply", "--overwrite", file=text)
    assert dubio("rules", "list") | {"version": 0} == before | {"version": 0}


def test_an_expired_rule_is_listed_as_such(dubio):
    dubio("rules", "apply", file=BIG + BIG.replace("big", "old").replace("2999", "2020"))
    assert dubio("rules", "list")["expired"] == ["old"]


def test_a_mistake_anywhere_in_a_file_changes_nothing(dubio):
    wrong = BIG.replace("amount > 1000", "merchant_id IN list('shop')")
    assert 'rules.toml: Rule "big", column' in dubio("rules", "apply", file=SHOPS + wrong)
    assert 'List "shops", value 3' in dubio("rules", "apply", file=BIG + SHOPS.replace('"]', '", " "]'))
    assert [one["name"] for one in dubio("lists", "show")["lists"]] == ["fraud-cards"]
    assert not names(dubio)


def test_a_file_waits_for_the_second_approver(dubio, monkeypatch):
    dubio("rules", "second-approver", "on")
    assert dubio("rules", "apply", file=BIG + SHOPS)["pending"] == 1
    assert (names(dubio), dubio("lists", "show", "shops")["then"]) == ([], None)
    assert "Another analyst" in dubio("rules", "approve", "1")
    monkeypatch.setattr("dubio.cli.rule_changes.login", lambda: "another")
    assert dubio("rules", "approve", "1")["version"] == 1
    assert (names(dubio), dubio("lists", "show", "shops")["then"]) == (["big"], "review")


def test_a_list_is_made_filled_exported_without_formulas_and_deleted(dubio, tmp_path):
    (tmp_path / "values.txt").write_text("m-2\n\n@SUM(1)\nm-2\n")
    dubio("lists", "create", "shops", "merchant_id", "--then", "decline")
    assert dubio("lists", "import", "shops", "values.txt", "--why", "=cmd")["added"] == 2
    dubio("lists", "add", "shops", "m-3", "--expires", "2999-01-01")
    assert "in the future" in dubio("lists", "add", "shops", "m-4", "--expires", "2020-01-01")
    assert dubio("lists", "remove", "shops", "m-2")["removed"] == 1
    assert dubio("lists", "show", "shops", "m-3")["entries"][0]["until"].startswith("2999-01-01T00:00")

    dubio("lists", "export", "shops", "shops.csv")
    rows = list(csv.DictReader(io.StringIO((tmp_path / "shops.csv").read_text("utf-8-sig"))))
    assert [(row["value"], row["why"]) for row in rows] == [("m-3", ""), ("'@SUM(1)", "'=cmd")]
    dubio("lists", "create", "copy", "merchant_id"), dubio("lists", "import", "copy", "shops.csv")
    assert {one["value"] for one in dubio("lists", "show", "copy")["entries"]} == {"m-3", "@SUM(1)"}

    assert "--block-cards never" in dubio("lists", "decide", "fraud-cards", "nothing")
    assert dubio("lists", "decide", "shops", "review")["changed"] == ["shops"]
    dubio("lists", "delete", "shops")
    assert dubio("rules", "rollback")["added"] == []
    assert "no such list" in dubio("lists", "show", "shops")
