"""`dubio federation bank`"""

import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter, validators

from ..models.devices import Device
from .extras import needing_flare
from .options import LOCAL, Json, Servers
from .output import report
from .stopping import stop_signal


def bank(
    kit: Path,
    /,
    *,
    least_labels: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 1000,
    founding_rounds: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    promotion: Literal["auto", "manual"] = "auto",
    device: Device = "auto",
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Take part in rounds, beside `dubio feedback` and with the same --home. Run one.

    Example: `dubio federation bank kit --least-labels 5000`

    Parameters
    ----------
    kit
        The folder that `dubio federation enrol` wrote for this bank.
    least_labels
        New verified labels that make this bank ready for a round.
    founding_rounds
        Give the coordinator's number. Until the first result, twice so many updates need no new labels.
    promotion
        Whether a federated model that wins the gate serves at once, or waits for `dubio models promote`.
    device
        Where training runs.
    """
    stop = stop_signal()

    with needing_flare():
        from ..feedback.federation.flare.client import attend
        from ..feedback.federation.folders import Kit

        name = Kit(kit).invitation().bank

        from ..feedback.federation.bank import Bank
        from ..models.hardware import Hardware

        participant = partial(
            Bank,
            servers,
            least_labels=least_labels,
            founding_rounds=founding_rounds,
            automatic_promotion=promotion == "auto",
            hardware=Hardware.choose(device),
        )
        os.nice(10)  # a scorer on the same machine comes first
        attend(Kit(kit), servers, participant, stop)
    report({"bank": name}, "Stopped.", as_json)
    sys.stdout.flush()
    os._exit(0)  # Python would wait for training in hand, whose result has nowhere to go
