"""`dubio federation describe`, `init`, `enrol`, `renew` and `remove`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..errors import InputError
from .extras import needing_flare
from .options import Count, Json, ModelFolder, Port, Seed
from .output import report

if TYPE_CHECKING:
    from ..feedback.federation.folders import Enrolment

FederationFolder = Annotated[Path, Parameter(help="The folder that `dubio federation init` wrote.")]
Share = Annotated[
    tuple[str, ...],
    Parameter(
        negative=(),
        help="An entity, such as merchant_id, whose daily payments and confirmed frauds the banks add up. "
        "Repeat it for more. Never a card.",
    ),
]
ShareCap = Annotated[int, Parameter(help="The most frauds that one bank adds to one such value in a day.")]
KitFolder = Annotated[Path | None, Parameter(help="Where to write the kit. FOLDER/kits/NAME unless given.")]


def describe(model: ModelFolder, /, *, out: Path, as_json: Json = False) -> None:
    """Write what a founding bank sends to the founder: its features and their bins, and no rows.

    Example: `dubio federation describe model --out north.json`

    Parameters
    ----------
    out
        A JSON file. Read it before you send it.
    """
    from ..models.federated import bank_profile
    from ..models.storage import load_bundle

    bank_profile.save_description(bank_profile.describe(load_bundle(model)), out)
    report({"description": str(out)}, f"Wrote {out}. Read it, then send it to the founder.", as_json)


def init(
    folder: Path,
    /,
    *models: Path,
    host: str = "127.0.0.1",
    port: Port = 8002,
    encrypt: bool = False,
    share: Share = (),
    share_cap: ShareCap = 5,
    members: Count = 5,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Found a federation: its charter, its starting weights and its certificate authority.

    Example: `dubio federation init alliance north.json south.json --host coordinator.example.org`

    Parameters
    ----------
    folder
        A new folder for it.
    models
        The founding banks' models, or what `dubio federation describe` wrote of them.
    host
        The name or IPv4 address at which the banks reach the coordinator.
    port
        The coordinator's port.
    encrypt
        Have the banks encrypt updates and counts, so that the coordinator adds without reading.
    members
        Networks in the federation's ensemble.
    seed
        Of the starting weights.
    """
    if not models:
        raise InputError("Name at least one model, or a file that `dubio federation describe` wrote.")
    if not 0 <= seed < 2**32:
        raise InputError(f"--seed is {seed}. Give one from 0 to {2**32 - 1}.")
    with needing_flare():
        from ..feedback.federation.flare.enrolment import found
        from ..feedback.federation.folders import Address, Federation
        from ..models.federated.bank_profile import read_description
        from ..models.federated.sharing import Sharing, shared_entities
        from ..models.federated.spec import found_charter

        address = Address(host, port)
        descriptions = {str(model): read_description(model) for model in models}
        sharing = Sharing(shared_entities(share, descriptions[str(models[0])].conventions), share_cap)
        charter = found_charter(descriptions, members=members, seed=seed, sharing=sharing)
        terms = found(Federation(folder), charter, address, encrypt).terms
    result = {"folder": str(folder), "address": str(address), "charter": terms.charter, "key": terms.key}
    sentence = (
        f"Founded {folder} with the charter {terms.charter}. Next: dubio federation enrol {folder} NAME"
    )
    report(result, sentence, as_json)


def enrol(folder: FederationFolder, name: str, /, *, out: KitFolder = None, as_json: Json = False) -> None:
    """Admit a bank, and write its kit: a certificate, keys and the charter. The coordinator may be running.

    Example: `dubio federation enrol alliance north`

    Parameters
    ----------
    name
        The bank's, such as north-bank.
    """
    with needing_flare():
        from ..feedback.federation.flare import enrolment
    from ..feedback.federation.folders import Federation, Kit

    kit = out or folder / "kits" / name
    _report_kit(name, kit, enrolment.enrol(Federation(folder), name, Kit(kit)), as_json)


def renew(
    folder: FederationFolder, name: str | None = None, /, *, out: KitFolder = None, as_json: Json = False
) -> None:
    """Give a bank a new kit, which ends its old one; or give the coordinator a new certificate.

    Example: `dubio federation renew alliance north`

    Parameters
    ----------
    name
        The bank's. Leave it out for the coordinator.
    """
    with needing_flare():
        from ..feedback.federation.flare import enrolment
    from ..clock import date_of
    from ..feedback.federation.folders import Federation, Kit

    if name is None:
        day = date_of(enrolment.renew_coordinator(Federation(folder)).expires)
        report({"expires": day}, f"The coordinator's certificate lasts until {day}. Restart it.", as_json)
    else:
        kit = out or folder / "kits" / name
        _report_kit(name, kit, enrolment.renew_bank(Federation(folder), name, Kit(kit)), as_json)


def remove(folder: FederationFolder, name: str, /, *, as_json: Json = False) -> None:
    """Shut a bank out. The coordinator may be running.

    Example: `dubio federation remove alliance north`

    Parameters
    ----------
    name
        The bank's.
    """
    with needing_flare():
        from ..feedback.federation.flare import enrolment
    from ..feedback.federation.folders import Federation

    enrolment.remove(Federation(folder), name)
    report({"removed": name}, f"{name} is removed, and its kit admits nobody.", as_json)


def _report_kit(name: str, kit: Path, enrolment: "Enrolment", as_json: bool) -> None:
    from ..clock import date_of

    day = date_of(enrolment.expires)
    sentence = (
        f"Wrote {kit}, valid until {day}. It holds private keys: hand it to {name} safely, and keep no copy. "
        "There: dubio federation bank KIT"
    )
    report({"bank": name, "kit": str(kit), "expires": day}, sentence, as_json)
