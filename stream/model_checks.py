"""Whether a scorer here could run the model that it is given, and the one that is announced."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import torch

from ..errors import InputError
from ..infra.findings import Finding
from ..infra.settings import Settings
from ..models.bundle import Bundle
from ..models.devices import Device, Precision
from ..models.fewshot.storage import load_support
from ..models.hardware import Hardware
from ..models.storage import load_bundle
from .announcements import Listener

_SHARE = "Mount the feedback service's home here at the same path, or run `dubio models rollback`."


@dataclass(frozen=True)
class Readable:
    """A model that a scorer could run."""

    bundle: Bundle
    findings: list[Finding]

    @property
    def needs_redis(self) -> bool:
        return self.bundle.contract.roles.need_state


def check_given(folder: Path) -> Readable:
    bundle = load_bundle(folder)
    bundle.require_sound()
    return Readable(
        bundle, [Finding("model", "ok", f"{folder} holds version {bundle.version}, and is whole.")]
    )


def check_announced(settings: Settings) -> Readable | list[Finding]:
    with closing(Listener(settings)) as listener:
        announced, support = listener.bundle, listener.support
    if not announced:
        return []
    try:
        bundle = announced.load()
        if support:
            load_support(Path(support.place))
    except (InputError, OSError) as error:
        message = f"The announced version {announced.version} cannot be taken up: {str(error).rstrip('.')}."
        return [Finding("model", "failed", f"{message} {_SHARE}")]
    message = f"The announced version {bundle.version}, which scorers run, is whole in {announced.place}."
    return Readable(bundle, [Finding("model", "ok", message)])


def check_device(device: Device, precision: Precision) -> list[Finding]:
    hardware = Hardware.choose(device, precision)
    kind = str(hardware.dtype).removeprefix("torch.")
    message = f"{hardware.device} computes in {kind}."
    if device == "auto" and hardware.device.type == "cpu" and torch.cuda.is_available():
        why = "PyTorch cannot compute on the GPU that it finds: --device cuda says why."
        return [Finding("device", "warning", f"{message} {why}")]
    return [Finding("device", "ok", message)]
