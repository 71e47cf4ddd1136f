import numpy as np
import pytest

from dubio.models.federated.averaging import Update, average, fault, faults, shares


def weights(*values, dtype=np.float32):
    return {"layer": np.array(values[:2], dtype), "bias": np.array(values[2:], dtype)}


START = weights(3, 0, 4)  # of norm 5


def test_the_average_weighs_each_bank_by_its_labels():
    found = average([Update(weights(1, 2, 8), 300), Update(weights(5, -2, 0), 100)])
    assert {name: array.tolist() for name, array in found.items()} == {"layer": [2, 1], "bias": [6]}
    assert found["layer"].dtype == np.float32


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ([7], [1]),
        ([745, 116, 64, 55, 20], [0.745, 0.116, 0.064, 0.055, 0.02]),
        ([10**10, 100], [0.8, 0.2]),
        ([10**10, 100, 100], [0.8, 0.1, 0.1]),
        ([10**10] + [100] * 20, [0.5] + [0.025] * 20),
        ([10**10, 10**10] + [100] * 10, [0.4, 0.4] + [0.02] * 10),
    ],
)
def test_a_large_bank_keeps_its_share_and_a_boastful_one_is_capped(labels, expected):
    assert shares(labels) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("update", "words"),
    [
        (Update({"layer": START["layer"]}, 1), '"bias" is missing'),
        (Update(START | {"card-4417": START["bias"]}, 1), "arrays that the federation's model lacks"),
        (Update(weights(3, 0, 4, 4), 1), '"bias" has the shape (2,), not (1,)'),
        (Update(weights(3, 0, 4, dtype=np.float64), 1), "float64, not float32"),
        (Update(weights(3, np.nan, 4), 1), '"layer" holds NaN'),
        (Update(weights(3, 0, -np.inf), 1), '"bias" holds NaN or infinity'),
        (Update(weights(3, 51, 4), 1), "over 10 times the size"),
        (Update(weights(3e38, 3e38, 4), 1), "over 10 times the size"),
        *[(Update(START, count), "count of labels") for count in (0, -5, 10**12, 2.5, True, None)],
    ],
)
def test_a_fault_is_named(update, words):
    assert words in fault(update, START)


def test_a_large_honest_change_is_no_fault():
    assert fault(Update(weights(3, 49, 4), np.int64(1)), START) is None


def moved(by, labels=100):
    return Update(weights(3, by, 4), labels)


def test_a_change_far_beyond_the_other_banks_is_left_out():
    found = faults({"a": moved(1), "b": moved(-1), "c": moved(11)}, START)
    assert found == {"c": "its change is over 10 times the median bank's"}


@pytest.mark.parametrize(
    "updates",
    [
        pytest.param([moved(1), moved(-1), moved(9)], id="within the allowance"),
        pytest.param([moved(1), moved(-1), moved(19, labels=400)], id="a larger bank"),
        pytest.param([moved(0), moved(0), moved(0.9)], id="the others stood still"),
        pytest.param([moved(0.1), moved(40)], id="only two"),
    ],
)
def test_an_honest_difference_between_banks_is_kept(updates):
    assert faults(dict(zip("abc", updates, strict=False)), START) == {}
