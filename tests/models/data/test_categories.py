import numpy as np
import pytest

from dubio.models.data.categories import UNKNOWN, Vocabulary


def column(*values):
    return np.array(values, object)[:, None]


@pytest.mark.parametrize(
    ("known", "codes"),
    [
        (["N", "Y"], [3, 3, 2, 2, UNKNOWN]),
        (["Y"], [2, 2, UNKNOWN, UNKNOWN, UNKNOWN]),
        (["N", "U", "Y"], [4, UNKNOWN, 2, UNKNOWN, 3]),
        ([], [UNKNOWN] * 5),
    ],
)
def test_a_truth_word_never_stands_for_its_opposite_or_for_one_of_several_codes(known, codes):
    assert Vocabulary([known]).encode(column("y", "true", "n", "F", "U")).ravel().tolist() == codes


def test_a_third_value_leaves_no_common_spelling_of_yes_or_no_unknown():
    sent = column("true", "false", "U")
    codes = Vocabulary([["N", "Y"]]).extended(sent, 1).encode(sent).ravel().tolist()
    assert len(set(codes) - {UNKNOWN}) == 3
