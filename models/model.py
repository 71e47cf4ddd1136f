"""A trained model, and running it on features."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from .calibration import Calibration
from .encoding import Encoder
from .features import Features
from .hardware import CPU, Hardware
from .network import Ensemble
from .recipes import Method
from .sampling import Sampler
from .uncertainty import Prediction
from .vocabulary import Vocabulary


@dataclass(frozen=True, kw_only=True)
class Model:
    vocabulary: Vocabulary
    encoder: Encoder
    ensemble: Ensemble
    passes: int
    """Dropout passes of each member; 0 runs each once, without dropout."""
    seed: int
    """Of the dropout masks."""
    calibration: Calibration = field(default_factory=Calibration)

    @property
    def members(self) -> int:
        return self.ensemble.architecture.members

    @property
    def method(self) -> Method:
        return "ensemble" if not self.passes else "mcd" if self.members == 1 else "emcd"


class Predictor:
    """A model made ready on its hardware. `members` and `passes` run a variant of it, for comparison."""

    def __init__(
        self, model: Model, hardware: Hardware = CPU, *, members: int | None = None, passes: int | None = None
    ) -> None:
        members = members or model.members
        passes = model.passes if passes is None else passes
        self.passes = members * max(passes, 1)
        """Forward passes behind each prediction."""
        self._device = hardware.device
        self._vocabulary, self._calibration = model.vocabulary, model.calibration
        self._encoder = model.encoder.to(hardware.device)
        ensemble = deepcopy(model.ensemble).to(hardware.device).requires_grad_(False)
        self._sampler = Sampler(ensemble, members, passes, model.seed, hardware)
        self._rows = max(1, 2 * hardware.tile // max(model.encoder.channels, ensemble.biases[0].numel()))

    @torch.inference_mode()
    def predict(self, features: Features) -> Prediction:
        chunks = [Prediction.from_passes(map(torch.sigmoid, tiles)) for tiles in self._chunks(features)]
        return Prediction.join(chunks)

    @torch.inference_mode()
    def logits(self, features: Features) -> Tensor:
        """Every pass's logit, (passes, rows). Unlike `predict`, this takes memory in their number."""
        return torch.cat([torch.cat(list(tiles)).cpu() for tiles in self._chunks(features)], dim=1)

    def _chunks(self, features: Features) -> Iterator[Iterator[Tensor]]:
        for start in range(0, len(features), self._rows):
            chunk = features[start : start + self._rows]
            numeric = torch.from_numpy(np.array(chunk.numeric, dtype=np.float32)).to(self._device)
            codes = torch.from_numpy(self._vocabulary.encode(chunk.categorical)).to(self._device)
            yield map(self._calibration, self._sampler.logits(self._encoder(numeric, codes), codes))
