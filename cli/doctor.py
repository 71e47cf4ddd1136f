"""`dubio doctor`"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import ServiceError
from .options import ANY_HARDWARE, LOCAL, HardwareOptions, Json, Servers
from .output import report

if TYPE_CHECKING:
    from ..stream.currencies import Rates


def doctor(
    model: Path | None = None,
    /,
    *,
    servers: Servers = LOCAL,
    hardware: HardwareOptions = ANY_HARDWARE,
    as_json: Json = False,
) -> None:
    """Check the broker, topics, Redis, S3, database, model and device, and say how to mend each.

    It leaves no trace. Give it a scorer's settings. It exits with 1 if a check fails, but not for a warning.

    Example: `dubio doctor model --bootstrap kafka-1:9092`

    Parameters
    ----------
    model
        The folder of the model that scorers start with. The announced one is checked in any case.
    """
    from ..feedback.review.db.database import check_database
    from ..infra.findings import Check
    from ..stream.doctor import examine

    def rates() -> "Rates":
        from ..offline.reading.rates import read_rates
        from ..stream.currencies import NO_RATES

        return read_rates(servers.rates) if servers.rates else NO_RATES

    database = Check("database", lambda: check_database(servers))
    findings = examine(servers, model, hardware.device, hardware.precision, rates) + database.result()
    failed = dict.fromkeys(finding.check for finding in findings if finding.status == "failed")
    lines = [f"{finding.status:<8} {finding.check:<8} {finding.message}" for finding in findings]
    report({"ok": not failed, "findings": list(map(asdict, findings))}, "\n".join(lines), as_json)
    if failed:
        raise ServiceError(f"These checks fail: {', '.join(failed)}.")
