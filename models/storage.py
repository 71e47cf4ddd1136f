"""A stored bundle: one JSON manifest and one safetensors file, and never a pickle.

The manifest names the tensor file by its hash, and its own hash is the bundle's version. So damage to
either is noticed, and replacing the manifest swaps one whole bundle for another in a single step.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from ..errors import InputError
from ..files import Location, require_format, with_tuples, write_whole
from .bundle import Bundle, Contract, EarlierFormat, Origin
from .cascade.early_exit import StageCalibration
from .cascade.student import DistilledModel, Student, StudentCalibration
from .data.categories import Vocabulary
from .data.encoding import ENCODERS, PiecewiseEncoder
from .data.features import Schema
from .data.normalisation import currency_code
from .data.profiles import Statistic
from .data.roles import Roles
from .data.validation import Completeness, Frequencies, Novelty
from .ensemble.calibration import Calibration
from .ensemble.model import Model
from .ensemble.network import Architecture, Ensemble
from .fewshot.learner import Learner
from .policy.traffic import Traffic

FORMAT = 6
"""2 adds the few-shot learner, and 3 the student. 4 adds frequencies, and has digests for categories.

5 has the digests of folded categories, and the roles of billing amounts, dates and the time zone.
6 declares the statistics of its profiles.
"""
MANIFEST = "bundle.json"


def save_bundle(bundle: Bundle, folder: Location) -> Bundle:
    """Write the bundle, over any that is there, and return it with its version."""
    return replace(bundle, version=_store(*_serialised(bundle), folder))


def save_by_version(bundle: Bundle, parent: Location) -> str:
    """Write the bundle to a subfolder that is named after its version, and return that version."""
    manifest, tensors = _serialised(bundle)
    return _store(manifest, tensors, parent / _version(manifest))


def versioned(bundle: Bundle) -> Bundle:
    """With the version that saving it would give."""
    return replace(bundle, version=_version(_serialised(bundle)[0]))


def load_bundle(folder: Location) -> Bundle:
    """Read a bundle, after checking that it is whole."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        written_as = int(manifest["format"])
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{folder} is not a model: it holds no {MANIFEST}. Make one with `dubio train`."
        ) from None
    except InputError:  # of the settings by which S3 is reached
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise _damaged(folder, f"{MANIFEST} cannot be read") from error
    require_format(folder, written_as, FORMAT)
    version = manifest.pop("version", None)
    if version != _version(manifest):
        raise _damaged(folder, f"{MANIFEST} does not match its version")
    try:
        tensors = (folder / _tensor_file(manifest)).read_bytes()
    except OSError as error:
        raise _damaged(folder, f"{_tensor_file(manifest)} cannot be read") from error
    if hashlib.sha256(tensors).hexdigest() != manifest["tensors_sha256"]:
        raise _damaged(folder, f"{_tensor_file(manifest)} does not match its hash")
    bundle = _assemble(with_tuples(manifest), safetensors.torch.load(tensors), version)
    if written_as < FORMAT:
        return replace(bundle, earlier=EarlierFormat(manifest, _in_this_format(bundle)[0]))
    return bundle


def manifest_hash(folder: Location) -> str:
    """The SHA-256 of the manifest's file, which in turn holds that of the tensors."""
    return hashlib.sha256((folder / MANIFEST).read_bytes()).hexdigest()


def _assemble(manifest: dict[str, Any], tensors: Mapping[str, Tensor], version: str) -> Bundle:
    def part(owner: str) -> dict[str, Tensor]:
        prefix = f"{owner}."
        return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}

    def arrays(owner: str) -> dict[str, Any]:
        return {
            name: tensor.numpy() if tensor.ndim else tensor.item() for name, tensor in part(owner).items()
        }

    ensemble = Ensemble(Architecture(**manifest["architecture"])).eval()
    ensemble.load_state_dict(part("ensemble"))
    contract = manifest["contract"]
    contract |= {"roles": Roles(**contract["roles"]), "schema": Schema(**contract["schema"])}
    contract["currency"] = currency_code(contract["currency"])  # an older bundle may have its number
    contract["statistics"] = tuple(map(_statistic, contract.get("statistics", ())))
    learner, known = None, manifest["categories"]
    if "learner" in manifest:
        encoding = PiecewiseEncoder(**part("learner_encoding"))
        learner = Learner(encoding, len(known), manifest["learner"])
        learner.load_state_dict(part("learner"))
        learner.normalisation = manifest.get("normalisation", 0)
    distilled = None
    if student := part("student"):
        distilled = DistilledModel(
            Student.restored(student),
            StudentCalibration(**arrays("exam")),
            StageCalibration(**arrays("rehearsal")),
        )
    return Bundle(
        model=Model(
            vocabulary=Vocabulary.of_digests(known, manifest["salt"])
            if "salt" in manifest
            else Vocabulary(known),
            encoder=ENCODERS[manifest["encoder"]](**part("encoder")),
            ensemble=ensemble,
            passes=manifest["passes"],
            seed=manifest["seed"],
            calibration=Calibration(**manifest["calibration"]),
        ),
        contract=Contract(**contract),
        completeness=Completeness(**arrays("completeness")),
        novelty=Novelty(**arrays("novelty")),
        origin=Origin(**manifest["origin"]),
        usual=Traffic(**arrays("usual")),
        frequencies=Frequencies(**arrays("frequencies")) if part("frequencies") else None,
        learner=learner,
        distilled=distilled,
        version=version,
    )


def _statistic(declared: dict[str, Any]) -> Statistic:
    try:
        return Statistic(**with_tuples(declared))
    except TypeError:
        raise InputError(f"This Dubio does not know the profile {declared}. Upgrade Dubio.") from None


def _of_distilled(distilled: DistilledModel) -> dict[str, Tensor]:
    return (
        {f"student.{name}": tensor for name, tensor in distilled.student.state_dict().items()}
        | {f"exam.{name}": _tensor(value) for name, value in vars(distilled.student_calibration).items()}
        | {f"rehearsal.{name}": _tensor(value) for name, value in vars(distilled.stage_calibration).items()}
    )


def _names(schema: Schema) -> dict[str, tuple[str, ...]]:
    return {"numeric": schema.numeric, "categorical": schema.categorical}


def _tensor(value: Any) -> Tensor:
    return torch.tensor(value, dtype=torch.float64 if isinstance(value, float) else None).contiguous()


def _version(manifest: Mapping[str, Any]) -> str:
    return hashlib.sha256(json.dumps(manifest, sort_keys=True).encode()).hexdigest()[:16]


def _tensor_file(manifest: Mapping[str, Any]) -> str:
    return f"tensors-{manifest['tensors_sha256'][:16]}.safetensors"


def _damaged(folder: Location, fault: str) -> InputError:
    return InputError(f"The model in {folder} is damaged: {fault}. Restore it from a copy, or train again.")


def _store(manifest: dict[str, Any], tensors: bytes, folder: Location) -> str:
    version = _version(manifest)
    kept = folder / _tensor_file(manifest)
    write_whole(kept, tensors)
    write_whole(folder / MANIFEST, json.dumps({"version": version} | manifest, indent=1).encode())
    for replaced in set(folder.glob("tensors-*.safetensors")) - {kept}:
        replaced.unlink()
    return version


def _serialised(bundle: Bundle) -> tuple[dict[str, Any], bytes]:
    manifest, tensors = _in_this_format(bundle)
    earlier = bundle.earlier
    return earlier.manifest if earlier and manifest == earlier.upgraded else manifest, tensors


def _in_this_format(bundle: Bundle) -> tuple[dict[str, Any], bytes]:
    model, learner, distilled = bundle.model, bundle.learner, bundle.distilled
    frequencies = vars(bundle.frequencies) if bundle.frequencies else {}
    tensors = safetensors.torch.save(
        {f"ensemble.{name}": tensor.contiguous() for name, tensor in model.ensemble.state_dict().items()}
        | {f"encoder.{name}": tensor for name, tensor in model.encoder.tensors.items()}
        | {f"completeness.{name}": _tensor(value) for name, value in vars(bundle.completeness).items()}
        | {f"novelty.{name}": _tensor(value) for name, value in vars(bundle.novelty).items()}
        | {f"usual.{name}": _tensor(value) for name, value in vars(bundle.usual).items()}
        | {f"frequencies.{name}": _tensor(value) for name, value in frequencies.items()}
        | ({f"learner.{name}": t for name, t in learner.state_dict().items()} if learner else {})
        | ({f"learner_encoding.{name}": t for name, t in learner.encoding.tensors.items()} if learner else {})
        | (_of_distilled(distilled) if distilled else {})
    )
    manifest = {
        "format": FORMAT,
        "tensors_sha256": hashlib.sha256(tensors).hexdigest(),
        "origin": asdict(bundle.origin),
        "contract": asdict(bundle.contract) | {"schema": _names(bundle.contract.schema)},
        "architecture": asdict(model.ensemble.architecture),
        "encoder": next(name for name, kind in ENCODERS.items() if isinstance(model.encoder, kind)),
        "passes": model.passes,
        "seed": model.seed,
        "calibration": asdict(model.calibration),
        "categories": model.vocabulary.digests,
        "salt": model.vocabulary.salt,
    } | ({"learner": learner.name, "normalisation": learner.normalisation} if learner else {})
    return manifest, tensors
