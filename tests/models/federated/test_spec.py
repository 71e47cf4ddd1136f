import json
from dataclasses import replace

import pytest

from dubio.errors import InputError
from dubio.models.data.features import Schema
from dubio.models.data.roles import Roles
from dubio.models.federated.bank_profile import Conventions, read_description, save_description
from dubio.models.federated.spec import agree, found_charter, load_charter, save_charter

MISMATCHES = [
    ({"currency": "USD"}, "its currency is USD, not EUR"),
    ({"schema": Schema(("signal", "noise"), ("channel",))}, 'lacks the numeric features "sometimes"'),
    (
        {"schema": Schema(("signal", "noise"), ("channel", "sometimes"))},
        'extra categorical features "sometimes"',
    ),
    ({"roles": Roles(card="card"), "derived": ("card_count_1h",)}, 'extra derived features "card_count_1h"'),
]


@pytest.mark.parametrize(("change", "words"), MISMATCHES)
def test_a_mismatch_is_refused_by_name(charter, contract, description, change, words):
    other = replace(contract, **change)
    with pytest.raises(InputError, match=words):
        charter.require_match(other)
    with pytest.raises(InputError, match=f"south does not match north: .*{words}"):
        found_charter(
            {"north": description, "south": replace(description, conventions=Conventions.of(other))}
        )


def test_the_label_delay_must_match_only_where_features_depend_on_it(contract):
    merchants = replace(contract, roles=Roles(merchant="shop"), derived=("merchant_fraud_share_1d",))
    for agreed, expected in ((contract, []), (merchants, ["its label delay is 2 days, not 0"])):
        assert (
            Conventions.of(replace(agreed, label_delay=172_800_000)).differences(Conventions.of(agreed))
            == expected
        )


def test_a_description_holds_no_exact_value_and_no_category(description, past, tmp_path):
    save_description(description, file := tmp_path / "bank.json")
    assert read_description(file) == description
    assert not any(name in file.read_text() for name in ("shop", "web", "atm"))
    largest, edge = past[0].numeric[:, 0].max(), description.scales["signal"].edges[-1]
    assert 1e-4 < abs(edge - largest) < 0.06


def test_a_bank_without_a_feature_has_no_say_in_its_scale(description):
    own = description.scales["sometimes"]
    blank = replace(own, median=0, size=1, spread=None, edges=(), tail_edges=())
    without = replace(description, scales=description.scales | {"sometimes": blank})
    assert agree({"a": without, "b": without, "c": description}).scales["sometimes"] == own


def test_a_charter_follows_from_its_seed_and_survives_the_disk(charter, description, tmp_path):
    save_charter(charter, tmp_path)
    same, other = (found_charter({"a": description}, members=2, seed=seed).fingerprint for seed in (0, 1))
    assert load_charter(tmp_path).fingerprint == charter.fingerprint == same != other


@pytest.mark.parametrize(
    ("file", "before", "after", "words"),
    [
        ("charter.json", b'"EUR"', b'"USD"', "damaged, or was edited"),
        ("charter.json", b'"format": 1', b'"format": 9', "has format 9"),
        ("charter.safetensors", b"\x00\x00\x80\x3f", b"\x00\x00\x00\x40", "damaged"),
    ],
)
def test_a_changed_charter_is_refused(charter, tmp_path, file, before, after, words):
    save_charter(charter, tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes().replace(before, after))
    with pytest.raises(InputError, match=words):
        load_charter(tmp_path)


@pytest.mark.parametrize(
    "spoil", [{"size": 0}, {"median": "high"}, {"edges": [1e99]}, {"spread": float("nan")}]
)
def test_a_description_with_a_wrong_number_is_refused(description, tmp_path, spoil):
    save_description(description, file := tmp_path / "bank.json")
    fields = json.loads(file.read_text())
    fields["scales"]["noise"] |= spoil
    file.write_text(json.dumps(fields))
    with pytest.raises(InputError, match="is no description"):
        read_description(file)
