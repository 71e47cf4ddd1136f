from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.data.features import Features
from dubio.models.ensemble.model import Predictor
from dubio.models.explanation import Explainer, votes
from tests.models.conftest import SCHEMA

PAYMENT = Features(SCHEMA, np.array([[2.5, 1, np.nan]], np.float32), np.array([["web"]], object))


def test_pushes_find_what_the_labels_were_drawn_from(default_model, future):
    channels = np.where(np.arange(5000)[:, None] % 2, future[0].categorical, "shop")
    signal, channel, *rest = Explainer(default_model, replace(future[0], categorical=channels)).pushes(
        PAYMENT
    )
    assert (signal.feature, signal.value) == ("signal", 2.5)
    assert (signal.usual, *signal.usual_range) == pytest.approx((0, -1.28, 1.28), abs=0.1)
    assert (channel.feature, channel.value, channel.usual) == ("channel", "web", "shop")
    assert (signal.log_odds, channel.log_odds) == pytest.approx((5, 2), rel=0.5)
    assert all(abs(push.log_odds) < 0.5 for push in rest)


def test_each_row_of_the_votes_is_one_member(default_model):
    first = Predictor(default_model, members=1).logits(PAYMENT).sigmoid()[:, 0]
    torch.testing.assert_close(torch.from_numpy(votes(default_model, PAYMENT)[0]), first)
