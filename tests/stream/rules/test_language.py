import contextlib
import random
import re

import duckdb
import numpy as np
import pyarrow as pa
import pytest

from dubio.stream.rules.language import parse
from dubio.stream.rules.screening import Screen
from dubio.stream.rules.syntax import RuleError
from tests.stream.batches import VISA

NUMBERS = [0, 1, 2, -1, 0.5, 2.5, 100]
SIGNS = ["=", "<>", "<", "<=", ">", ">="]
WORDS = ["a", "ab", "b", "a_b", "it's", "b\\"]
COLUMNS = {
    "amount": (pa.float64(), NUMBERS),
    "n": (pa.float64(), [*NUMBERS, None, None]),
    "m": (pa.float64(), [*NUMBERS, None, None]),
    "card_id": (pa.string(), [*WORDS, "A", None]),
    "kind": (pa.string(), [*WORDS, None, None]),
    "other": (pa.string(), [*WORDS, None, None]),
    "flag": (pa.bool_(), [True, False, None]),
}


def condition(rng, depth=3):
    def either(*choices):
        return rng.choice(choices)

    def number(depth=2):
        if not depth or rng.random() < 0.6:
            return either("amount", "n", "m", "n", "m", f"{either(*NUMBERS)}e0")
        a, b = number(depth - 1), number(depth - 1)
        return either(
            f"({a} {either(*'+-*/%')} {b})", f"{a} + {b} * 2", f"abs({a})", f"coalesce({a}, {b})", f"-({a})"
        )

    def word():
        return "'" + either(*WORDS).replace("'", "''") + "'"

    text, no = either("card_id", "kind", "other"), either("", "NOT ")
    if depth and rng.random() < 0.65:
        a, b, c = (condition(rng, depth - 1) for _ in range(3))
        return either(
            f"{a} AND {b}", f"{a} OR {b}", f"({a} OR {b}) AND {c}", f"NOT ({a})", f"NOT {a}",
            f"({a}) IS {no}{either('TRUE', 'FALSE')}",
        )  # fmt: skip
    return either(
        f"{number()} {either('=', '<>', '!=', '<', '<=', '>', '>=')} {number()}",
        f"{number()} {no}BETWEEN {number()} AND {number()}",
        f"{number()} {no}IN (0, 2.5, -1)",
        f"{either(text, 'n', 'm', f'({number()})')} IS {no}NULL",
        f"{text} {either('=', '<>')} {word()}",
        f"{text} {no}IN ({word()}, {word()})",
        f"{text} {no}{either('LIKE', 'ILIKE')} '{either('a%', '%b', '_', 'a_b', '%', 'b' + chr(92))}'",
        f"kind {either('=', '<>')} other",
        either("flag", "flag = FALSE", "flag <> TRUE"),
    )


def test_conditions_have_the_truth_values_that_duckdb_gives_them(truths):
    rng = random.Random(0)
    rows = [{name: rng.choice(values) for name, (_, values) in COLUMNS.items()} for _ in range(200)]
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET ieee_floating_point_ops = false; SET error_on_division_by_zero = false")
    table = pa.Table.from_pylist(rows, pa.schema({name: kind for name, (kind, _) in COLUMNS.items()}))
    database.from_arrow(table).create("payments")
    texts = [text for text in (condition(rng) for _ in range(500)) if len(text) < 600]
    seen = set()
    for text in texts:
        expected = [value for (value,) in database.execute(f"SELECT {text} FROM payments").fetchall()]
        assert truths(text, rows) == expected, text
        seen |= set(expected)
    assert len(texts) > 400
    assert seen == {True, False, None}


def test_screening_spares_most_conditions_and_none_that_is_true(inputs_of):
    rng, numbers = random.Random(0), [*NUMBERS, 0.1]
    clauses = [
        f"{name} {sign} {n}" for name in ("amount", "n", "m", "entropy") for sign in SIGNS for n in numbers
    ]
    texts = [" AND ".join(rng.sample(clauses, rng.randint(1, 3))) for _ in range(300)]
    conditions = [parse(text).condition for text in (*texts, *(condition(rng, 1) for _ in range(100)))]
    screen, spared = Screen(conditions), 0
    for rows in (rng.randint(1, 3) for _ in range(60)):
        sent = [
            {"amount": rng.choice(numbers)} | {n: rng.choice([*numbers, None]) for n in "nm"}
            for _ in range(rows)
        ]
        inputs = inputs_of(sent, entropy=np.array(rng.choices(numbers, k=rows)))
        possible = screen.possible(inputs)
        assert {at for at, one in enumerate(conditions) if one.where(True, inputs).any()} <= set(possible)
        spared += len(conditions) - len(possible)
    assert spared > 60 * 100


def test_any_text_is_either_understood_or_refused_with_a_place(inputs_of):
    rng, inputs = random.Random(1), inputs_of([{"n": 1, "kind": "a"}, {}])
    pieces = [*"()[],.*'\"`;:@$?{}\\-+~^|&#\n\0\ud800é٣"]
    pieces += re.findall(r"\S+", "SELECT FROM CASE INTERVAL NULL NOT IN IS ESCAPE AS count uniques list '1h'")
    pieces += re.findall(r"\S+", "1e999 1e 0x1F 1_0 -- /* :: -> => x' features. timestamp () read_csv(")
    starts = [
        "uniques(card_id, (kind, n), '1h') >= 10 AND card_id NOT IN list('staff')",
        "timestamp > '2026-03-01'",
    ]
    understood = 0
    for _ in range(4000):
        text = rng.choice([*starts, condition(rng, 1), condition(rng, 1)])
        for _ in range(rng.randint(1, 3)):
            at = rng.randrange(len(text) + 1)
            text = (
                text[:at]
                + rng.choice(["", " "]).join(["", rng.choice(pieces), ""])
                + text[at + rng.randrange(4) :]
            )
        try:
            parsed = parse(text)
        except RuleError as error:
            assert 0 <= error.start <= len(text), text  # noqa: PT017
            str(error).encode()
            continue
        understood += 1
        with contextlib.suppress(KeyError) if parsed.counters or parsed.lookups else contextlib.nullcontext():
            assert parsed.condition.where(True, inputs).shape == (2,), text
    assert understood > 50


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("amount > 5 AND", "column 12"),
        ("amount > 5 kind = 'a'", "column 12.*AND missing"),
        ("amount > 5\nAND (n < 2", "line 2, column 5.*not closed"),
        ("kind = 'a", "column 8.*quote"),
        ("kind = \u2018a\u2019", "column 8.*plain quotes"),
        ("n > 1 AND cuont(ip, '1h') > 5", 'column 11.*Did you mean "count"'),
        ("count(ip, '1 hour') > 5", "column 11.*'10m'"),
        ("count(ip, '91d') > 5", "at most '90d'"),
        ("frauds(ip, '1h') > 0", "'30d'"),
        ("count(ip) > 5", r"count\(card_id, '10m'\)"),
        ("count(amount, '1h') > 5", "counted by card_id"),
        ("uniques(card_id, ip, '1h') > 256", "never reached"),
        ("amount = '5'", "amount is a number"),
        ("card_id = 5", "card_id is text"),
        ("kind = NULL", "IS NULL"),
        ("kind IN ('a', 5)", "single quotes"),
        ("amount", "is a number"),
        ("amount > 1; DROP TABLE cases", "column 11"),
        ("kind IN (SELECT 1)", "column"),
        ("read_csv('x') > 1", "no such function"),
        ("(" * 13 + "n > 1" + ")" * 13, "nest at most 12"),
        ("NOT " * 390 + "flag", "column"),
        ("n > 1 OR " * 300 + "n > 1", "2,000 characters"),
        (" ", "empty"),
    ],
    ids=lambda value: value[:30],
)
def test_a_mistake_is_refused_with_its_place(text, message):
    with pytest.raises(RuleError, match=message):
        parse(text)


def test_a_card_number_is_refused_and_not_repeated():
    with pytest.raises(RuleError, match="card number") as refusal:
        parse(f"card_id = '{VISA}'")
    assert VISA[:12] not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "row"),
    [
        ("n = 0.1 AND n <= 0.1 AND n IN (0.1)", {"n": 0.1}),
        ("KIND = 'web shop'", {"kind": "Web  Shop"}),
        ("kind = 5411 AND kind > 5000", {"kind": "5411"}),
        ("n = '5411'", {"n": 5411}),
        ("bin = 41111111 AND NOT bin = 41111112", {"BIN": 41111111}),
        ("zip LIKE '021%' AND zip = '2139'", {"zip": "02139"}),
        ("card_id <> 'ab'", {"card_id": "AB"}),
        ("moto AND NOT cvv_ok AND NOT (kind = 5) IS FALSE", {"moto": "Y", "cvv_ok": False, "kind": "x"}),
        ("limit > 5 AND \"a b\" = 1 AND device.os = 'x'", {"limit": 6, "a b": 1, "device.os": "X"}),
        ("features.entropy = 7", {"entropy": 7}),
        ("timestamp BETWEEN '1970-01-02' AND '1970-01-02T01:00:01+01:00'", {"timestamp": 86_400_500}),
    ],
)
def test_values_are_compared_as_a_user_means_them(truths, text, row):
    assert truths(text, [row]) == [True]
