from dataclasses import replace

import numpy as np
import pytest
import torch

from dubio.models.data.categories import Vocabulary
from dubio.models.data.encoding import PiecewiseEncoder
from dubio.models.data.examples import Examples
from dubio.models.ensemble.model import Predictor
from dubio.models.federated.blending import blended, choose_blend
from dubio.models.federated.transfer import refined, translation
from dubio.models.hardware import CPU
from dubio.models.training.fit import fit
from dubio.models.training.recipes import QUICK
from tests.models.conftest import draw


def encoder(numeric):
    return PiecewiseEncoder.with_edges(
        numeric, list(map(np.unique, np.nanquantile(numeric, np.linspace(0, 1, 9), 0).T))
    )


def test_both_encodings_follow_from_the_refined_one_also_in_gaps_and_beyond_the_edges():
    rng = np.random.default_rng(0)
    mine, theirs, rows = (
        rng.normal(centre, size, (500, 4)).astype("f4") for centre, size in ((0, 1), (1, 2), (0, 4))
    )
    mine[:, 2] = 7  # only the others have seen it vary
    mine[::9, 0] = theirs[::9, 1] = rows[::5, :2] = rows[::7, 2:] = np.nan
    own, other = encoder(mine[:, :3]), encoder(theirs)
    both = refined(own, other)

    def error(source):
        matrix, offset = translation(source, both)
        return np.abs(both(rows) @ matrix.numpy() + offset.numpy() - source(rows[:, : len(source.medians)]))

    is_ramp_or_flag = np.r_[: len(other.owners), other.channels - len(other.flagged) : other.channels]
    assert error(own).max() < 1e-4
    assert error(other)[:, is_ramp_or_flag].max() < 1e-4
    assert error(other).mean(0).max() < 0.02
    assert refined(both, other).channels == both.channels


@pytest.fixture(scope="module")
def own():
    """Narrower than the federation's, and as it is stored: without the names of its categories."""
    features, is_fraud, _ = draw(6000, 5)
    model = fit(features, is_fraud, QUICK)[0]
    return replace(model, vocabulary=Vocabulary.of_digests(model.vocabulary.digests, model.vocabulary.salt))


def test_each_member_of_a_blend_scores_as_it_did_in_its_own_ensemble(own, charter):
    rows = draw(500, 6)[0]
    rows.categorical[:50] = "kiosk"
    shared = charter.layout.model(charter.weights, Vocabulary([["kiosk", "WEB"]]))
    found, mine, theirs = (
        Predictor(replace(model, calibration=shared.calibration), passes=0).logits(rows)
        for model in (blended(own, shared, 1), own, shared)
    )
    torch.testing.assert_close(found[0], mine[0], atol=1e-4, rtol=0)
    torch.testing.assert_close(found[1], theirs[1], atol=1e-3, rtol=0)


def test_the_held_out_rows_choose_the_side_that_knows_more(own, charter):
    features, is_fraud, _ = draw(6000, 7)
    rows = Examples(features, is_fraud, np.ones(6000), np.full(6000, None))
    untrained = charter.layout.model(charter.weights, Vocabulary([["web"]]))
    assert choose_blend(own, untrained, rows, CPU) is None
    assert choose_blend(untrained, own, rows, CPU) == 0
