from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from dubio.offline.reading import read_history
from dubio.stream.profiles.entities import keys_of
from dubio.stream.sent import texts_of
from tests.stream.profiles.streams import Payment, batch_of


def test_a_security_code_that_is_sent_in_place_of_its_check_is_in_no_key():
    frame = pd.DataFrame({"timestamp": [1.7e9, 1.8e9], "amount": 1, "card_id": "c", "cvv_result": "M"})
    batch = read_history([frame]).transactions
    sent = replace(batch, features=replace(batch.features, categorical=np.array([["M"], ["737"]], object)))
    assert keys_of(sent, ("card_id", "cvv_result")).names == ["c\x1fm", "c\x1f"]


@pytest.mark.parametrize("number", [0, -0.0, 7, -120, 9_999_999, 2**24, 1e10, 1e15, 7.5, 0.1, 1e-7])
def test_a_number_is_spelled_in_a_key_as_arrow_spells_it(number):
    spelled = pa.array([number + 0.0], pa.float32()).cast(pa.string()).to_pylist()
    for others in ([], [Payment(0, region=0.25)]):
        assert texts_of(batch_of([Payment(0, region=number), *others]), "region").names[:1] == spelled
