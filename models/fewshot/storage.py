"""A stored support set: one safetensors file, named by its hash."""

import hashlib
import json

import numpy as np
import safetensors.torch
import torch

from ...errors import InputError
from ...files import Location, require_format, write_whole
from .prototypes import Prototypes
from .support import Cases, Support

FORMAT = 1


def save_support(support: Support, folder: Location) -> Location:
    cases = support.cases
    manifest = {
        "format": FORMAT,
        "model_version": support.model_version,
        "threshold": support.threshold,
        "ids": cases.ids.tolist(),
        "fraud_types": cases.fraud_types.tolist(),
    }
    tensors = vars(support.prototypes) | {
        "embeddings": cases.embeddings,
        "classes": support.classes,
        "manifest": torch.tensor(list(json.dumps(manifest).encode()), dtype=torch.uint8),
    }
    content = safetensors.torch.save(tensors)
    write_whole(path := folder / f"{hashlib.sha256(content).hexdigest()}.safetensors", content)
    return path


def load_support(path: Location) -> Support:
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != path.stem:
        raise InputError(f"{path} is damaged: it does not match its hash. Restart `dubio feedback`.")
    tensors = safetensors.torch.load(content)
    manifest = json.loads(tensors.pop("manifest").numpy().tobytes())
    require_format(path, manifest["format"], FORMAT)
    ids, fraud_types = (np.array(manifest[name], object) for name in ("ids", "fraud_types"))
    return Support(
        model_version=manifest["model_version"],
        cases=Cases(ids, fraud_types, tensors.pop("embeddings")),
        classes=tensors.pop("classes"),
        prototypes=Prototypes(**tensors),
        threshold=manifest["threshold"],
    )
