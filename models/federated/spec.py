"""The federation's spec (its charter): features, encoding, currency and starting weights.

It is made once, before the first round, from the profiles of the founding banks.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import safetensors.numpy

from ...errors import InputError
from ...files import replacing, require_format, with_tuples
from ..bundle import Contract
from ..data.profiles import BUILT_IN
from ..training.recipes import MOST_MEMBERS, require_count
from .averaging import Weights
from .bank_profile import MALFORMED, Conventions, Description, Scale
from .layout import Layout
from .sharing import NOTHING_SHARED, Sharing

FORMAT = 2
"""2 adds what is shared. A charter that shares nothing is written as 1, and so keeps its fingerprint."""
MANIFEST, WEIGHTS = "charter.json", "charter.safetensors"


@dataclass(frozen=True)
class Charter:
    """The federation's spec: the shared model's layout and its starting weights."""

    layout: Layout
    weights: Weights
    """Those that the first round starts from."""
    sharing: Sharing = NOTHING_SHARED

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.manifest(), sort_keys=True).encode()).hexdigest()[:16]

    def manifest(self) -> dict[str, Any]:
        # Of the numbers and not of a file, which another release of safetensors might lay out otherwise.
        weights = hashlib.sha256(b"".join(self.weights[name].tobytes() for name in sorted(self.weights)))
        manifest = {"format": 1, "weights_sha256": weights.hexdigest()} | asdict(self.layout)
        return manifest | {"format": FORMAT, "sharing": asdict(self.sharing)} if self.sharing else manifest

    def contract_for(self, own: Contract) -> Contract:
        """That of a bank's federated model: its own, and then the shared features."""
        self.require_match(own)
        return own.extended(self.sharing.statistics())

    def require_match(self, contract: Contract) -> None:
        own, shared = Conventions.of(contract), (one.name for one in self.sharing.statistics())
        own = replace(own, derived=(*own.derived, *shared))
        if differences := own.differences(self.layout.description.conventions):
            raise InputError(
                f"This bank's model does not match the federation's charter: {'; '.join(differences)}. "
                "Train one that does, and promote it. --entity with --no-search gives a missing profile."
            )


def found_charter(
    descriptions: Mapping[str, Description],
    *,
    members: int = 5,
    seed: int = 0,
    sharing: Sharing = NOTHING_SHARED,
) -> Charter:
    require_count(members, MOST_MEMBERS, "members")
    if not descriptions:
        raise InputError("A federation is founded from at least one model or description.")
    layout = Layout.of(agree({name: sharing.extended(d) for name, d in descriptions.items()}), members, seed)
    return Charter(layout, layout.starting_weights(), sharing)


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
        sharing = Sharing(**with_tuples(manifest.get("sharing", {})))
        charter = Charter(layout, safetensors.numpy.load((folder / WEIGHTS).read_bytes()), sharing)
    except InputError:
        raise
    except (*MALFORMED, FileNotFoundError, safetensors.SafetensorError) as error:
        raise damaged from error
    if charter.fingerprint != manifest.get("fingerprint"):
        raise damaged
    return charter


def agree(descriptions: Mapping[str, Description]) -> Description:
    """Merge the banks' profiles into one. The first sets the order of the columns."""
    (founder, first), *others = descriptions.items()
    # Each bank's search finds its own profiles, and the shared model reads those that all have.
    common = set.intersection(*(set(each.conventions.derived) for each in descriptions.values()))
    derived = tuple(name for name in first.conventions.derived if name in common or name in BUILT_IN)
    agreed = replace(first.conventions, derived=derived)
    for name, other in others:
        if differences := other.conventions.differences(agreed):
            raise InputError(
                f"{name} does not match {founder}: {'; '.join(differences)}. Train both on the same columns, "
                "with the same currency and label delay, and ignore any extra column."
            )
    scales = {
        name: _middle([each.scales[name] for each in descriptions.values()])
        for name in agreed.numeric + derived
    }
    return Description(agreed, scales, sum(each.categories for each in descriptions.values()))


def _middle(scales: Sequence[Scale]) -> Scale:
    """A bank at which the number never varied, or is always missing, has no say in its scale."""
    varied = [scale for scale in scales if scale.spread] or scales
    return Scale(
        median=median(scale.median for scale in varied),
        size=median(scale.size for scale in varied),
        spread=median(scale.spread or 0 for scale in varied) or None,
        has_gaps=any(scale.has_gaps for scale in scales),
        edges=_blended([scale.edges for scale in varied]),
        tail_edges=_blended([scale.tail_edges for scale in varied]),
    )


def _blended(banks: Sequence[tuple[float, ...]]) -> tuple[float, ...]:
    """Quantiles of all banks' edges: dense where theirs are, and about as many as one bank has."""
    edges, count = np.concatenate(banks), max(map(len, banks))
    if not count:
        return ()
    return tuple(np.unique(np.quantile(edges, np.linspace(0, 1, count), method="nearest")).tolist())
