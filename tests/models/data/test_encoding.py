import numpy as np
import pytest
import torch
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OrdinalEncoder, StandardScaler

from dubio.models.data.categories import UNKNOWN, Vocabulary
from dubio.models.data.encoding import PiecewiseEncoder, StandardEncoder


def piecewise(column, is_fraud=None):
    numeric = np.array(column, dtype=np.float32)[:, None]
    is_fraud = np.zeros(len(numeric), dtype=bool) if is_fraud is None else is_fraud
    return PiecewiseEncoder.fit(numeric, None, is_fraud, np.random.default_rng(0))


def encode(encoder, *values):
    return encoder(torch.tensor(values)[:, None], None)


def test_the_papers_encoding_equals_scikit_learns(past):
    features, is_fraud, _ = past
    categorical = features.categorical.copy()
    categorical[::7] = None
    commonest = SimpleImputer(missing_values=None, strategy="most_frequent").fit_transform(categorical)
    imputed = SimpleImputer().fit_transform(features.numeric.astype(float))
    expected = StandardScaler().fit_transform(np.hstack([imputed, OrdinalEncoder().fit_transform(commonest)]))

    codes = Vocabulary.fit(categorical, 1).encode(categorical)
    encoder = StandardEncoder.fit(features.numeric, codes, is_fraud, None)
    np.testing.assert_allclose(
        encoder(torch.tensor(features.numeric), torch.tensor(codes)), expected, atol=1e-5
    )


def test_ramps_rise_across_their_bins_and_are_zero_at_the_median():
    encoder = piecewise(np.arange(161))  # 16 bins of width 10, with the median at 80
    ramps = encode(encoder, 80.0, 105.0, -1e9)[:, :16].tolist()
    assert ramps == [[0] * 16, [0] * 8 + [1, 1, 0.5] + [0] * 5, [-1] * 8 + [0] * 8]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", [PiecewiseEncoder, StandardEncoder])
def test_arrays_are_encoded_as_tensors_are(past, kind):
    features, is_fraud, _ = past
    codes = Vocabulary.fit(features.categorical, 1).encode(features.categorical)
    encoder, numeric = (
        kind.fit(features.numeric, codes, is_fraud, np.random.default_rng(0)),
        features.numeric.copy(),
    )
    numeric[:3] = [[np.nan], [3e38], [-3e38]]
    expected = encoder(torch.tensor(numeric), torch.tensor(codes))
    found = encoder(numeric, codes)
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_bin_edge_falls_where_fraud_begins_in_a_tail():
    values = np.arange(10_000)
    assert 9970.5 in piecewise(values, values > 9970).starts.tolist()


def test_a_gap_is_the_median_with_a_flag():
    encoder = piecewise([1, 2, 3, np.nan])
    gap, median = encode(encoder, np.nan, 2.0)
    assert median.tolist() == [0] * encoder.channels
    assert gap.tolist() == [0] * (encoder.channels - 1) + [1]


@pytest.mark.parametrize("column", [[5, 5, 5], [np.nan] * 3])
def test_a_feature_that_never_varied_cannot_move_a_score(column):
    assert not encode(piecewise(column), 1000.0)[0, 0]


def test_rare_categories_are_unknown():
    vocabulary = Vocabulary.fit(np.array([["web"], ["web"], ["atm"], [None]]), least_count=2)
    assert vocabulary.categories == (("web",),)
    assert vocabulary.encode(np.array([["atm"]], dtype=object)).item() == UNKNOWN
