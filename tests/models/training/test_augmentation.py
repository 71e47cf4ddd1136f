import numpy as np

from dubio.models.training.augmentation import binning, boosted_trees
from dubio.models.training.recipes import QUICK


def test_trees_on_binned_rows_are_those_that_scikit_learn_grows_on_the_numbers():
    rng = np.random.default_rng(0)
    table = np.c_[rng.normal(size=1000), rng.lognormal(size=1000).round(1), rng.integers(4, size=1000)]
    table = np.where(rng.random(table.shape) < 0.1, np.nan, table).astype(np.float32)
    is_fraud, weights = np.nansum(table, 1) > rng.normal(4, 1, 1000), rng.uniform(0.1, 3, 1000)
    binned, blends = binning(table, weights, QUICK.tree_bins), rng.permuted(table, axis=0)

    def verdicts(prepared):
        trees = boosted_trees(QUICK, 400, np.random.default_rng(0)).fit(
            prepared(table.copy()), is_fraud, weights
        )
        return trees.predict_proba(prepared(blends.copy()))

    assert len(np.unique(binned(table.copy())[:, 0])) == QUICK.tree_bins + 1  # and NaN
    np.testing.assert_array_equal(verdicts(binned), verdicts(np.asarray))
