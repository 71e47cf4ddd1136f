from dataclasses import asdict

import numpy as np
import pytest

from dubio.models.data.features import Schema
from dubio.models.data.roles import Roles
from dubio.offline.reading import read_history

SCHEMA = Schema(("b", "a"), ("code",))


def test_given_roles_win_and_a_second_label_is_no_feature(read):
    history = read("When,Sum,amount,Bad,is_fraud\n1,2,3,1,0\n", time="when", amount=" SUM", label="bad")
    assert history.roles == Roles(time="When", amount="Sum", label="Bad", ignore=("is_fraud",))
    assert history.transactions.features.schema == Schema(("amount",))
    assert history.labels.tolist() == [1]


def test_missing_role_lists_the_columns_and_the_flag(refusal):
    assert refusal("time,sum\n1,2\n") == (
        'march.csv has no column known as the amount. Its columns are "time", "sum". '
        "Name the right one with --amount."
    )


@pytest.mark.parametrize(
    ("roles", "flag"), [({"label_time": "x"}, "--label-time"), ({"ignore": ("x",)}, "--ignore")]
)
def test_training_refuses_a_named_column_that_is_absent(refusal, roles, flag):
    assert flag in refusal("time,amount\n1,2\n", **roles)


def test_ignored_column_takes_no_role(read):
    assert read("time,amount,card_id\n1,2,c\n", ignore=("card_id",)).transactions.cards.tolist() == [None]


def test_feature_of_a_message_takes_no_role(read):
    history = read('{"timestamp": 1, "amount": 2, "currency": "eur", "features": {"class": "A"}}', "a.jsonl")
    assert history.transactions.features.schema == Schema((), ("class",))
    assert history.transactions.currencies.tolist() == ["EUR"]


def test_scoring_follows_the_schemas_order_and_kinds(read):
    history = read("time,amount,CODE,extra,a,b\n1,2,150.0,x,3,4\n", schema=SCHEMA)
    features = history.transactions.features
    assert (features.schema, features.numeric.tolist()) == (SCHEMA, [[4, 3]])
    assert features.categorical.tolist() == [["150"]]
    assert history.roles.ignore == ("extra",)


def test_scoring_takes_absent_features_as_missing_with_one_warning(read, caplog):
    features = read("time,amount,a\n1,2,3\n", schema=SCHEMA).transactions.features
    assert features.missing().tolist() == [[True, False, True]]
    assert len(caplog.messages) == 1
    assert '"b", "code"' in caplog.text


def test_scoring_needs_no_ids_or_labels(read):
    history = read("time,amount\n1,2\n", schema=Schema(), id="ref", label="bad", ignore=("gone",))
    assert history.roles == Roles(time="time", amount="amount")
    assert np.isnan(history.labels).all()


def test_scoring_finds_roles_under_the_messages_names_and_units(read):
    trained = Roles(time="step", amount="amt", card="nameOrig", time_unit=3600)
    history = read("timestamp,amount,card_id\n5,2,c\n", schema=Schema(), **asdict(trained))
    assert history.roles == Roles(time="timestamp", amount="amount", card="card_id")
    assert history.transactions.times.tolist() == [5000]


def test_scoring_refuses_a_file_without_the_models_card(refusal):
    assert "--card" in refusal("time,amount\n1,2\n", schema=Schema(), card="holder")


def test_scoring_takes_labelled_and_unlabelled_files_together(write):
    paths = [write("time,amount,is_fraud\n1,2,1\n"), write("time,amount\n2,2\n", "april.csv")]
    np.testing.assert_array_equal(read_history(paths, schema=Schema()).labels, [1, np.nan])
