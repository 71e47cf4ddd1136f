from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.attribution import Attributor
from dubio.models.bundle import Bundle, Contract
from dubio.models.cascade.distillation import distil
from dubio.models.cascade.student import Guesser
from dubio.models.data.features import Features
from dubio.models.data.roles import Roles
from dubio.models.data.validation import Frequencies, Novelty
from dubio.models.ensemble.model import Predictor
from dubio.models.explanation import Explainer, votes
from dubio.models.hardware import CPU
from tests.models.conftest import SCHEMA

PAYMENT = Features(SCHEMA, np.array([[2.5, 1, np.nan]], np.float32), np.array([["web"]], object))


@pytest.fixture(scope="module", params=["ensemble", "student", "paper"])
def bundle(request, past):
    model = request.getfixturevalue("paper_model" if request.param == "paper" else "default_model")
    received = np.column_stack([past[0].numeric, np.ones(len(past[0]))])  # with the amount
    return Bundle(
        model=model,
        contract=Contract(roles=Roles(), schema=SCHEMA, derived=(), currency=None, label_delay=0),
        novelty=Novelty.fit(replace(past[0], numeric=received)),
        distilled=distil(model, past[0][:9000], np.ones(9000)) if request.param == "student" else None,
        **dict.fromkeys(["completeness", "origin", "usual"]),
    )


@pytest.mark.parametrize("bundle", ["ensemble", "student"], indirect=True)
def test_pushes_find_what_the_labels_were_drawn_from(bundle, future):
    signal, channel, *rest = Explainer(bundle).pushes(PAYMENT)
    assert (signal.feature, signal.value, signal.code) == ("signal", 2.5, "other-details")
    assert (signal.usual, *signal.usual_range) == pytest.approx((0, -3.09, 3.09), abs=0.2)
    assert (channel.feature, channel.value, channel.code) == ("channel", "web", "channel")
    # At one payment, the weaker feature's push varies with the rounding of each machine's training.
    of_web = Attributor(bundle).log_odds(future[0][future[0].categorical[:, 0] == "web"])[:, -1].mean()
    assert (signal.log_odds, of_web) == pytest.approx((5, 1), rel=0.6)
    assert all(abs(push.log_odds) < 0.5 for push in rest)


def test_attributions_add_up_to_the_distance_from_the_usual_payment(bundle, past, future):
    model, payments = bundle.model, future[0][:1500]
    usual = Features(SCHEMA, model.encoder.typical[None, :3], np.array([["never seen"]], object))
    rows = Features.join([usual, payments])
    if bundle.distilled:
        chances = Guesser(bundle.distilled.student, model.batcher(CPU)).estimate(rows).probability
        log_odds = np.log(chances / (1 - chances))
    else:
        log_odds = Predictor(model, passes=0).logits(rows).mean(0).numpy()
    found = Attributor(bundle).log_odds(payments).sum(1)
    np.testing.assert_allclose(found, log_odds[1:] - log_odds[0], atol=1e-3)


@pytest.mark.parametrize("bundle", ["ensemble"], indirect=True)
def test_a_gap_that_most_payments_have_pushes_nothing(bundle):
    frequencies = Frequencies(np.array([0, 0, 0.9, 0, 0]), np.zeros(4), 0, 0)
    *_, gap = Explainer(replace(bundle, frequencies=frequencies)).pushes(PAYMENT)
    assert (gap.feature, gap.usual, gap.log_odds) == ("sometimes", None, 0)


def test_each_row_of_the_votes_is_one_member(default_model):
    first = Predictor(default_model, members=1).logits(PAYMENT).sigmoid()[:, 0]
    torch.testing.assert_close(torch.from_numpy(votes(default_model, PAYMENT)[0]), first)
