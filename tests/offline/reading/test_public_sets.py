import numpy as np
import pytest

from dubio.models.data.features import Schema
from dubio.offline.reading import read_history


@pytest.mark.parametrize(
    ("name", "rows", "frauds", "features"),
    [
        ("ieee-cis/gap.parquet", 20_946, 792, 117),
        ("ulb/test.parquet", 62_913, 112, 28),
        ("handbook/transactions.parquet", 1_303_778, 10_659, 0),
        ("formats/ieee-cis-394-columns.csv", 600, 7, 390),
        ("formats/ulb-creditcard.csv", 651, 52, 28),
    ],
)
def test_public_set_reads_with_no_options(reference_data, name, rows, frauds, features):
    history = read_history([reference_data / name])
    assert (len(history), history.labels.sum()) == (rows, frauds)
    assert len(history.transactions.features.schema.names) == features


def test_ieee_cis_codes_are_categories(reference_data):
    schema = read_history([reference_data / "ieee-cis/gap.parquet"]).transactions.features.schema
    assert {"card1", "card5", "addr2", "id_13"} <= set(schema.categorical)


def test_paysim_counts_hours_and_hides_the_other_systems_verdict(reference_data):
    history = read_history([reference_data / "formats/paysim.csv"])
    assert history.transactions.times[history.places == 0] == 17 * 3_600_000
    assert (np.diff(history.transactions.times) >= 0).all()
    assert history.roles.ignore == ("isFlaggedFraud",)


def test_sparkov_gives_up_no_cardholder(reference_data):
    rows = read_history([reference_data / "formats/sparkov.csv"]).transactions
    assert all(card.startswith("card-") for card in rows.cards)
    assert rows.features.schema == Schema(
        ("lat", "long", "city_pop", "merch_lat", "merch_long"),
        ("category", "city", "state", "zip", "job"),
    )
