import numpy as np
import pytest

from dubio.models.data.features import Features, Schema
from dubio.models.data.leakage import Leak, find_leaks

ROW = np.arange(2000)
IS_FRAUD = ROW % 20 == 0
DISPUTED = ROW % 40 == 0
NOISE = np.random.default_rng(0).normal(size=2000)


def leaks_in(values, is_fraud=IS_FRAUD):
    column, none = np.asarray(values)[:, None], np.empty((len(values), 0))
    if column.dtype.kind in "OU":
        return find_leaks(Features(Schema((), ("it",)), none, column.astype(object)), is_fraud)
    return find_leaks(Features(Schema(("it",)), column.astype(np.float32), none), is_fraud)


@pytest.mark.parametrize(
    ("values", "frauds"),
    [
        pytest.param(IS_FRAUD, 100, id="a copy"),
        pytest.param(NOISE + 20 * IS_FRAUD, 96, id="a later score"),
        pytest.param(NOISE - 20 * IS_FRAUD, 96, id="a later score, reversed"),
        pytest.param(np.where(DISPUTED, NOISE, 0), 50, id="an amount charged back"),
        pytest.param(np.where(DISPUTED, NOISE, np.nan), 50, id="there only after a dispute"),
        pytest.param(np.where(DISPUTED, np.nan, NOISE), 50, id="wiped after a dispute"),
        pytest.param(np.where(DISPUTED, ROW.astype(str), None), 50, id="a case number"),
        pytest.param(np.where(DISPUTED, "blocked", (ROW % 3).astype(str)), 50, id="a status"),
    ],
)
def test_column_written_after_the_fact_is_found(values, frauds):
    assert leaks_in(values) == [Leak("it", frauds, 0)]


@pytest.mark.parametrize(
    "values",
    [
        pytest.param(NOISE + 3 * IS_FRAUD, id="a strong signal"),
        pytest.param(ROW.astype(str), id="an id"),
        pytest.param(np.where(ROW % 10 == 0, "online", "shop"), id="a risky channel"),
        pytest.param(np.full(2000, np.nan), id="empty"),
    ],
)
def test_honest_column_is_not(values):
    assert leaks_in(values) == []


def test_too_few_frauds_show_nothing():
    assert leaks_in(ROW < 4, ROW < 4) == []


def test_devices_that_only_fraudsters_use_are_no_leak():
    rows = np.arange(5000)
    devices = np.array([f"d-{row // 10}" for row in rows], object)[:, None]
    features = Features(Schema((), ("device",)), np.empty((len(rows), 0), np.float32), devices)
    assert find_leaks(features, rows < 100) == []
