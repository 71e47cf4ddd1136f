import pytest

from dubio.errors import InputError
from dubio.models.data.roles import Roles
from dubio.offline.reading import read_labels
from dubio.stream.codecs.messages import Label

MARCH = "2026-03-19T00:00:00.000Z"


def read(tmp_path, text, name="labels.csv", known_at=None, **roles):
    (file := tmp_path / name).write_text(text, encoding="utf-8")
    return read_labels(file, Roles(**roles), "chargeback", known_at)


def test_a_list_of_chargebacks_is_all_fraud(tmp_path):
    found = read(tmp_path, "\ufeffRef;Reported\r\n007;19.03.2026\r\n", id="ref", label_time="reported")
    assert found == [(Label("007", True, "chargeback", MARCH), False)]


def test_rows_may_state_their_own_verdict_source_and_type(tmp_path):
    text = "transaction_id,is_fraud,source,label_time,fraud_type\na,y,Customer,2026-03-19,skim\nb,no,,,none\n"
    assert read(tmp_path, text, known_at=0) == [
        (Label("a", True, "customer", MARCH, "skim"), False),
        (Label("b", False, "chargeback", "1970-01-01T00:00:00.000Z"), True),
    ]


def test_json_lines_are_read_as_the_message_is(tmp_path):
    line = (
        '{"transaction_id": 7, "is_fraud": null, "source": "customer", "timestamp": "2026-03-19T00:00:00Z"}'
    )
    assert read(tmp_path, line, "labels.jsonl") == [(Label("7", None, "customer", MARCH), False)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("transaction_id,timestamp\na,2026-03-19\n", "does not say when"),
        ("ref,label_time\na,2026-03-19\n", "--id"),
        ("transaction_id,label_time\n,2026-03-19\n", "line 2.*is no transaction id"),
        ("transaction_id,label_time,is_fraud\na,2026-03-19,\n", "line 2.*is not a label"),
        ("transaction_id,label_time,source\na,2026-03-19,rumour\n", '"rumour" is not one of'),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)
