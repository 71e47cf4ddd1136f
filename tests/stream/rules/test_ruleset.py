from datetime import date

import numpy as np
import pytest

from dubio.clock import DAY, LATEST
from dubio.errors import InputError
from dubio.models.policy.actions import ACTION_NAMES
from dubio.stream.profiles.packing import Keys
from dubio.stream.redaction.tokens import Tokens
from dubio.stream.rules.checks import Names
from dubio.stream.rules.definitions import ListDefinition, Rule
from dubio.stream.rules.lists import Members, load_members, save_members
from dubio.stream.rules.rule_file import read_rule_file
from dubio.stream.rules.ruleset import RuleSet
from tests.stream.batches import VISA, VISA_TOKEN

NAMES = Names(frozenset({"hour_of_day"}), frozenset({"kind", "ip"}), complete=True)
RULE = '[[rule]]\nname = "r"\nthen = "decline"\n'


def ruling(rules, inputs):
    return rules.apply(inputs, inputs.batch.times)


def test_approve_outranks_decline_then_challenge_then_review(inputs_of):
    rules = [Rule(name=then, when=f"amount > {at}", then=then) for at, then in enumerate(ACTION_NAMES[::-1])]
    found = ruling(RuleSet(rules), inputs_of([{"amount": amount} for amount in range(5)]))
    assert found.names.tolist() == [None, "review", "challenge", "decline", "approve"]
    assert found.actions.tolist() == [-1, 3, 2, 1, 0]
    assert found.hits[3] == ["decline", "challenge", "review"]


def test_a_shadow_rule_is_recorded_and_an_expired_one_is_not(inputs_of):
    rules = [
        Rule(name="shadow", when="amount > 0", then="approve", mode="shadow"),
        Rule(name="brief", when="amount > 0", then="decline", until=date(1970, 1, 2)),
    ]
    found = ruling(RuleSet(rules), inputs_of([{"timestamp": DAY - 1}, {"timestamp": DAY}]))
    assert found.names.tolist() == ["brief", None]
    assert found.hits.tolist() == [["shadow", "brief"], ["shadow"]]


def test_a_list_that_is_not_there_is_unknown_and_not_empty(inputs_of):
    rule = Rule(name="r", when="card_id NOT IN list('staff')", then="decline")
    staff = {ListDefinition(name="staff", field="card_id"): Members().plus(["a"])}
    rows = [{"card_id": "a"}, {"card_id": "b"}, {}]
    assert ruling(RuleSet([rule], staff), inputs_of(rows)).names.tolist() == [None, "r", None]
    assert ruling(RuleSet([rule]), inputs_of(rows)).names.tolist() == [None] * 3


def test_members_follow_a_plain_dictionary(tmp_path):
    rng, members, plain, every = np.random.default_rng(0), Members(), {}, [str(n) for n in range(40)]
    for _ in range(60):
        values, untils = rng.choice(every, 5).tolist(), rng.choice([5, 10, LATEST], 5)
        if rng.random() < 0.6:
            members, plain = members.plus(values, untils), plain | dict(zip(values, untils, strict=True))
        else:
            members, plain = members.minus(values), {k: v for k, v in plain.items() if k not in values}
        members = load_members(save_members(members, tmp_path))
        found = members.look_up(Keys.of(np.array(every, object)), np.full(40, 5))
        assert found.tolist() == [plain.get(value, 0) > 5 for value in every]


def test_a_file_saved_on_windows_gives_lists_of_tokens_and_categories(tmp_path, inputs_of):
    (tmp_path / "cards.txt").write_bytes(f"\ufeff {VISA}\r\n\r\nplain\r\n".encode())
    lists = (
        '[[list]]\nname = "lost"\nfield = "card_id"\nthen = "decline"\nfile = "cards.txt"\n'
        '[[list]]\nname = "codes"\nfield = "Kind"\nthen = "review"\nvalues = [742, "Web"]\n'
    )
    (file := tmp_path / "rules.toml").write_bytes(("\ufeff" + lists).replace("\n", "\r\n").encode())
    rows = [
        {"card_id": VISA_TOKEN},
        {"card_id": "plain"},
        {"kind": "0742"},
        {"kind": "WEB"},
        {"card_id": "x"},
    ]
    found = ruling(read_rule_file(file).ruleset(NAMES, Tokens()), inputs_of(rows))
    assert found.names.tolist() == ["lost", "lost", "codes", "codes", None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (RULE + "when = \"kind = 'a' AND amout > 5\"", 'Rule "r", column 16.*Did you mean "amount"'),
        (RULE + 'when = "kind = online"', "single quotes"),
        (RULE + "when = \"email = 'a'\"", "personal data"),
        (RULE + "when = \"card_id IN list('fraud-card')\"", 'Did you mean "fraud-cards"'),
        (RULE + "when = \"ip IN list('fraud-cards')\"", "holds values of card_id"),
        (RULE + "when = \"count(hour_of_day, '1h') > 1\"", "feature that is sent"),
        (RULE + 'wehn = "amount > 5"', 'Did you mean "when"'),
        (RULE.replace("decline", "block") + 'when = "amount > 5"', "approve, decline, challenge or review"),
        (RULE.replace("decline", "challenge") + 'when = "amount > 5"', "--challenge"),
        (RULE.replace('"r"', '"My rule"') + 'when = "amount > 5"', "lower-case"),
        ((RULE + 'when = "amount > 5"\n') * 2, 'Two rules or lists are called "r"'),
        (RULE.replace('"r"', '"fraud-cards"') + 'when = "amount > 5"', "Two rules or lists"),
        (RULE + "when = amount > 5", "line 4"),
        (RULE.replace("[[rule]]", "[rule]"), r"\[\[rule\]\]"),
        (
            RULE + 'when = "' + " OR ".join(f"count(ip, '{n}m') > 9" for n in range(1, 18)) + '"',
            "16 counters",
        ),
    ],
    ids=range(15),
)
def test_a_mistake_in_a_file_is_named(tmp_path, text, message):
    (file := tmp_path / "rules.toml").write_text(text)
    with pytest.raises(InputError, match=f"rules.toml.*{message}"):
        read_rule_file(file).ruleset(NAMES, Tokens())
