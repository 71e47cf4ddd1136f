import json
from dataclasses import replace

import numpy as np
import pytest

from dubio.models.data.features import Features, Schema
from dubio.stream.rules.fields import Inputs
from dubio.stream.rules.language import parse
from tests.stream.batches import payments


@pytest.fixture(scope="session")
def inputs_of():
    """A model reads the features `n` and `kind`. Any others are kept."""

    def inputs_of(rows, **computed):
        own = ("card_id", "timestamp", "amount", "merchant_id")
        batch = payments([(r.get(own[0]), r.get(own[1], 0), r.get(own[2], 1), r.get(own[3])) for r in rows])
        features = Features(
            Schema(("N",), ("kind",)),
            np.array([[row.get("n")] for row in rows], np.float32),
            np.array([[row.get("kind")] for row in rows], object),
        )
        unread = [
            {k: v for k, v in row.items() if k not in (*own, "n", "kind") and v is not None} for row in rows
        ]
        kept = np.array([json.dumps(one) if one else None for one in unread], object)
        return Inputs(replace(batch, features=features, kept=kept), computed)

    return inputs_of


@pytest.fixture(scope="session")
def truths(inputs_of):
    """A condition's value in each row: True, False or None."""

    def truths(text, rows):
        condition, inputs = parse(text).condition, inputs_of(rows)
        true, false = condition.where(True, inputs), condition.where(False, inputs)
        assert not (true & false).any()
        return np.where(true | false, true, None).tolist()

    return truths
