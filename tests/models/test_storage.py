import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from dubio.errors import InputError
from dubio.models.bundle import Bundle, Contract, Origin
from dubio.models.cascade.cascade import Cascade
from dubio.models.cascade.distillation import distil
from dubio.models.data.roles import Roles
from dubio.models.data.validation import Completeness, Novelty
from dubio.models.ensemble.model import Predictor
from dubio.models.policy.policy import Policy
from dubio.models.policy.traffic import Traffic
from dubio.models.storage import load_bundle, save_bundle
from tests.models.later_bundles import with_unknown_profile


@pytest.fixture
def bundle(default_model, past):
    features, roles = past[0], Roles(time="when", amount="sum", categorical=("channel",), time_unit=3600.0)
    return Bundle(
        model=default_model,
        contract=Contract(roles=roles, schema=features.schema, derived=(), currency="EUR", label_delay=5),
        completeness=Completeness.fit(features),
        novelty=Novelty.fit(features),
        origin=Origin(recipe="default", rows=9, frauds=2, first_time=0, last_time=8, epochs=1, seen_until=8),
        usual=Traffic(*np.random.default_rng(0).random((4, 5)), np.arange(5) > 3),
    )


@pytest.mark.parametrize("recipe", ["default_model", "paper_model"])
def test_a_loaded_bundle_is_the_saved_one(bundle, recipe, request, future, tmp_path):
    saved = save_bundle(replace(bundle, model=request.getfixturevalue(recipe)), tmp_path)
    loaded = load_bundle(tmp_path)
    assert (loaded.version, loaded.contract, loaded.origin) == (saved.version, saved.contract, saved.origin)
    np.testing.assert_equal(vars(loaded.usual), vars(saved.usual))
    assert loaded.novelty.most_excess == saved.novelty.most_excess
    assert loaded.completeness.always_present.tolist() == [True, True, False, True]
    before, after = (Predictor(b.model).predict(future[0][:100]).probability for b in (saved, loaded))
    assert before.tolist() == after.tolist()


def test_a_loaded_student_answers_as_the_saved_one(bundle, past, future, tmp_path):
    distilled, ones = distil(bundle.model, past[0][:3000], np.ones(3000)), np.ones(5000)
    before, after = (
        Cascade(one.model, one.distilled).answer(
            future[0], ones, Policy(), doubted=ones < 0, sample_hashes=ones
        )
        for one in (save_bundle(replace(bundle, distilled=distilled), tmp_path), load_bundle(tmp_path))
    )
    assert 0 in before.passes
    np.testing.assert_equal((vars(after.prediction), after.passes), (vars(before.prediction), before.passes))


def test_a_bundle_holds_no_category_and_still_knows_each(bundle, tmp_path):
    known = bundle.model.vocabulary.categories[0]
    save_bundle(bundle, tmp_path)
    assert not any(f'"{name}"' in (tmp_path / "bundle.json").read_text() for name in known)
    values = np.array([*known, None, "new"], object)[:, None]
    vocabulary = load_bundle(tmp_path).model.vocabulary
    assert vocabulary.encode(values).ravel().tolist() == [*range(2, 2 + len(known)), 0, 1]
    assert vocabulary.extended(values, 1).encode(values).ravel().tolist()[-3:] == [
        1 + len(known),
        0,
        2 + len(known),
    ]


def test_an_earlier_bundle_is_copied_as_it_is_and_its_successor_has_no_category(tmp_path):
    earlier = load_bundle(Path(__file__).parents[1] / "formats" / "bundle-3")
    assert save_bundle(earlier, tmp_path).version == earlier.version
    name = f'"{earlier.model.vocabulary.categories[0][0]}"'
    assert name in (tmp_path / "bundle.json").read_text()
    save_bundle(replace(earlier, origin=replace(earlier.origin, parent=earlier.version)), tmp_path)
    assert name not in (tmp_path / "bundle.json").read_text()


@pytest.mark.parametrize("change", [{"measure": "median_amount"}, {"window": "2w"}, {"half_life": "1d"}])
def test_a_bundle_with_a_profile_of_a_later_dubio_is_refused(bundle, tmp_path, change):
    save_bundle(with_unknown_profile(bundle, **change), tmp_path)
    with pytest.raises(InputError, match=r"does not know the profile.*Upgrade Dubio"):
        load_bundle(tmp_path)


def test_saving_over_a_bundle_replaces_it_and_spares_other_files(bundle, paper_model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    first = save_bundle(bundle, tmp_path)
    second = save_bundle(replace(bundle, model=paper_model), tmp_path)
    assert first.version != second.version == load_bundle(tmp_path).version
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".json", ".safetensors", ".txt"]


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("*.safetensors", lambda content: content[:-1] + b"x", "does not match its hash"),
        ("*.safetensors", None, "safetensors cannot be read"),
        ("*.json", lambda content: content.replace(b"EUR", b"USD"), "does not match its version"),
        ("*.json", lambda content: content[:100], "bundle.json cannot be read"),
        ("*.json", lambda content: b"[]", "bundle.json cannot be read"),
        ("*.json", lambda content: json.dumps({"format": 99}).encode(), "has format 99"),
        ("*.json", None, "is not a model"),
    ],
)
def test_damage_is_named(bundle, tmp_path, file, damage, message):
    save_bundle(bundle, tmp_path)
    (path,) = tmp_path.glob(file)
    path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
    with pytest.raises(InputError, match=message):
        load_bundle(tmp_path)
