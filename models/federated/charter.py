"""What a federation agrees on before its first round: features, encoding, currency and starting weights."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import safetensors.numpy

from ...errors import InputError
from ..bundle import Contract
from ..files import replacing, require_format
from ..recipes import MOST_MEMBERS, require_count
from .agreement import agree
from .averaging import Weights
from .description import MALFORMED, Conventions, Description
from .layout import Layout

FORMAT = 1
MANIFEST, WEIGHTS = "charter.json", "charter.safetensors"


@dataclass(frozen=True)
class Charter:
    layout: Layout
    weights: Weights
    """Those that the first round starts from."""

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.manifest(), sort_keys=True).encode()).hexdigest()[:16]

    def manifest(self) -> dict[str, Any]:
        # Of the numbers and not of a file, which another release of safetensors might lay out otherwise.
        weights = hashlib.sha256(b"".join(self.weights[name].tobytes() for name in sorted(self.weights)))
        return {"format": FORMAT, "weights_sha256": weights.hexdigest()} | asdict(self.layout)

    def require_match(self, contract: Contract) -> None:
        if differences := Conventions.of(contract).differences(self.layout.description.conventions):
            raise InputError(
                f"This bank's model does not match the federation's charter: {'; '.join(differences)}. "
                "Train one that does, and promote it."
            )


def found_charter(descriptions: Mapping[str, Description], *, members: int = 5, seed: int = 0) -> Charter:
    require_count(members, MOST_MEMBERS, "--members")
    if not descriptions:
        raise InputError("A federation is founded from at least one model or description.")
    layout = Layout.of(agree(descriptions), members, seed)
    return Charter(layout, layout.starting_weights())


def save_charter(charter: Charter, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    manifest = json.dumps({"fingerprint": charter.fingerprint} | charter.manifest(), indent=1)
    for name, content in ((WEIGHTS, safetensors.numpy.save(charter.weights)), (MANIFEST, manifest.encode())):
        with replacing(folder / name) as file:
            file.write(content)


def load_charter(folder: Path) -> Charter:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} holds no {MANIFEST}. `dubio federation init` and `enrol` write one.")
    damaged = InputError(f"The charter in {folder} is damaged, or was edited. Restore it from a copy.")
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        require_format(folder, int(manifest["format"]), FORMAT)
        sizes = {name: manifest[name] for name in ("members", "buckets", "seed")}
        layout = Layout(Description.from_json(manifest["description"]), **sizes)
        charter = Charter(layout, safetensors.numpy.load((folder / WEIGHTS).read_bytes()))
    except InputError:
        raise
    except (*MALFORMED, FileNotFoundError, safetensors.SafetensorError) as error:
        raise damaged from error
    if charter.fingerprint != manifest.get("fingerprint"):
        raise damaged
    return charter
