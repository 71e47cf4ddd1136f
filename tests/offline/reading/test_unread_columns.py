import pandas as pd

from dubio.models.data.features import Schema
from dubio.offline.reading import read_history


def test_a_stray_cell_in_a_column_that_the_model_does_not_read_makes_it_text():
    cells = {"known": 1.5, "sound": 2.5, "stray": ["n.a.", *["1.5"] * 29], "huge": 1e300}
    frame = pd.DataFrame({"timestamp": range(1_700_000_000, 1_700_000_030), "amount": 1} | cells)
    features = read_history([frame], schema=Schema(("known",), ()), others=True).transactions.features
    assert (features.schema.numeric, features.schema.categorical) == (("known", "sound"), ("stray", "huge"))
    assert features.categorical[:2, 0].tolist() == ["n.a.", "1.5"]
