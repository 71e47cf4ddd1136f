from dataclasses import replace

import numpy as np
import pandas as pd

from dubio.offline.reading import read_history
from dubio.stream.profiles.entities import keys_of


def test_a_security_code_that_is_sent_in_place_of_its_check_is_in_no_key():
    frame = pd.DataFrame({"timestamp": [1.7e9, 1.8e9], "amount": 1, "card_id": "c", "cvv_result": "M"})
    batch = read_history([frame]).transactions
    sent = replace(batch, features=replace(batch.features, categorical=np.array([["M"], ["737"]], object)))
    assert keys_of(sent, ("card_id", "cvv_result")).names == ["c\x1fm", "c\x1f"]
