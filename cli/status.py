"""`dubio federation status`"""

import json

from .enrolment import FederationFolder
from .options import Json

ROUNDS_SHOWN = 20


def status(folder: FederationFolder, /, *, as_json: Json = False) -> None:
    """Show the banks and the rounds.

    Example: `dubio federation status alliance`
    """
    import msgspec

    from ..clock import date_of, stamp
    from ..feedback.federation.folders import Federation
    from ..feedback.federation.status import read_status

    def spell(time: int | None) -> str | None:
        return None if time is None else stamp(time)

    found = read_status(Federation(folder))
    if as_json:
        content = msgspec.to_builtins(found)
        for part in (content, *content["banks"], *content["rounds"]):
            part |= {key: spell(part[key]) for key in ("time", "seen", "expires") if key in part}
        print(json.dumps(content))
        return
    print(f"The coordinator at {found.address} {'runs' if found.running else 'is not running'}.", end=" ")
    print(f"Its certificate lasts until {date_of(found.expires)}.")
    print(f"Charter {found.charter}. Updates are {'' if found.encrypted else 'not '}encrypted.", end=" ")
    print(f"The latest shared counts are of {found.latest_sum}.\n" if found.latest_sum else "\n")
    width = max(len(name) for name in ("bank", *(row.name for row in found.banks)))
    print(f"{'bank':{width}}  state      rounds  last seen         kit expires")
    for row in found.banks:
        seen = (spell(row.seen) or "never")[:16]
        line = f"{row.name:{width}}  {row.state:9}  {row.rounds:6}  {seen:16}  {date_of(row.expires)}"
        print(f"{line}   {row.problem or ''}".rstrip())
    print()
    for played in found.rounds[-ROUNDS_SHOWN:]:
        print(f"{spell(played.time):.16}  {played}")
    if not found.rounds:
        print("No round has been played.")
