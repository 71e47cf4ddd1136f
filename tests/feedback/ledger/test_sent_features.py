import json
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from dubio.clock import DAY
from dubio.feedback.labels.weights import training_set
from dubio.feedback.ledger.ledger import Ledger
from dubio.feedback.retraining.trial import unrecorded
from dubio.models.bundle import Contract
from dubio.models.data.features import Schema
from dubio.models.data.roles import Roles
from dubio.stream.codecs.scored import input_columns
from tests.feedback.ledgers import label_rows, scored_rows


def contract(numeric=(), categorical=(), **roles):
    schema = Schema(numeric, categorical)
    return Contract(roles=Roles(**roles), schema=schema, derived=(), currency="EUR", label_delay=DAY)


def with_kept(ids, days, objects, **more):
    return scored_rows(
        ids, days, kept=pa.array([one and json.dumps(one) for one in objects], pa.string()), **more
    )


def features(ledger, wanted):
    table = ledger.rows(np.arange(ledger.scored.mark.entries), input_columns(wanted))
    return {name: table[f"features.{name}"].to_pylist() for name in wanted.schema.names}


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)


def test_kept_features_are_read_as_the_decoder_would_read_them(ledger):
    ledger.scored.append(scored_rows(["old"], 9), {}, 0)
    sent = [
        {" AGE ": "040.50", "code": 150.0, "opened": "1970-01-08T01:00:00"},
        {"age": True, "code": "007", "opened": 8},
        {"age": "many", "code": False, "opened": "soon"},
    ]
    ledger.scored.append(with_kept(list("abc"), 10, sent), {}, 0)
    found = features(
        ledger, contract(("age", "opened"), ("code",), dates=("opened",), time_zone="Europe/Paris")
    )
    assert found["age"] == [None, 40.5, 1, None]
    assert found["code"] == [None, "150", "007", "false"]
    assert found["opened"] == [None, 3, pytest.approx(2 + 1 / 24), None]


def test_a_column_can_be_read_as_the_other_kind(ledger):
    stored = {"features.MCC": pa.array([5411, 0.1, None], pa.float32()), "features.n": ["3", "x", None]}
    ledger.scored.append(scored_rows(list("abc"), 1, **stored), {}, 0)
    assert features(ledger, contract(("n",), ("mcc",))) == {
        "n": [3, None, None],
        "mcc": ["5411", "0.1", None],
    }


def test_the_currency_that_a_model_fills_in_is_worked_out(ledger):
    paid = {"currency": ["EUR", None], "original_currency": ["USD", None]}
    ledger.scored.append(scored_rows(list("ab"), 1, **paid), {}, 0)
    wanted = contract((), ("original_currency",), filled=("original_currency",))
    assert features(ledger, wanted) == {"original_currency": ["USD", "EUR"]}


def test_a_supplement_fills_only_the_gaps_of_its_own_payment(ledger):
    ledger.scored.append(with_kept(list("abc"), 1, [{"device": "first"}, None, None]), {}, 0)
    ledger.supplements.append(
        with_kept(list("cbba"), [2, 1, 1, 1], [{"device": "d"}, None, *[{"device": "e"}] * 2]), {}, 0
    )
    assert features(ledger, contract((), ("device",))) == {"device": ["first", "e", None]}
    assert ledger.holds(np.array(list("acz"), object), np.array([DAY, 2 * DAY, DAY])).tolist() == [
        True,
        False,
        False,
    ]


def test_a_payment_that_was_scored_twice_warms_profiles_once(ledger):
    ledger.scored.append(scored_rows(list("aba"), 1), {}, 0)
    assert ledger.entries_since(0).tolist() == [0, 1]


def test_retraining_leaves_out_the_rows_that_predate_a_feature_and_says_so(ledger, caplog):
    ids, days = np.arange(300), np.arange(300) / 10
    sent = [{"rare": 1} if n % 50 == 49 else {} for n in range(300)]
    sent = [one | {"device": "d"} if n >= 200 and n % 2 == 0 else one or None for n, one in enumerate(sent)]
    ledger.scored.append(with_kept(ids, days, sent), {}, 40 * DAY)
    ledger.labels.append(label_rows(ids, days + 1, ids % 5 == 0), {}, 40 * DAY)

    rows, inputs, _ = training_set(ledger, ledger.snapshot(), contract(("rare",), ("device",)))
    assert rows.entry.tolist() == inputs["entry"].to_pylist() == list(range(200, 300))
    assert "200 of 300 rows, which predate device (200)" in caplog.text


def test_only_features_that_are_not_sent_are_unrecorded(ledger):
    ledger.scored.append(with_kept(["a"], 1, [{"device": "d"}]), {}, 0)
    wanted = contract(("absent",), ("device",))
    rows = ledger.rows(np.arange(1), input_columns(wanted))
    assert unrecorded(wanted, replace(wanted, schema=Schema()), rows) == ["features.absent"]


def test_a_backfill_under_a_new_card_key_counts_anew_but_only_once(ledger):
    old, new = ("card-" + letter * 24 for letter in "kz")
    ids, cards = np.array(list("abcde"), object), np.array([new, old, None, new, None], object)
    assert not ledger.holds(ids, np.full(5, DAY), cards).any()
    ledger.scored.append(scored_rows(list("abcd"), 1, card_id=[old, old, old, None]), {}, 0)
    assert ledger.holds(ids, np.full(5, DAY), cards).tolist() == [False, True, True, True, False]
    ledger.scored.append(scored_rows(["a"], 1, card_id=[new]), {}, 0)
    assert ledger.holds(ids, np.full(5, DAY), cards)[0]
