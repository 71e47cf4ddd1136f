"""`dubio erase`"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated

from cyclopts import Parameter, Token

from ..errors import InputError
from .authorship import Why, login
from .options import LOCAL, Json, Servers
from .output import report


def _typed(_: object, tokens: Sequence[Token]) -> tuple[str, ...]:
    """In dubio.toml and in variables, `card` and `merchant` name columns for other commands."""
    return tuple(token.value for token in tokens if token.source == "cli")


_Values = Annotated[tuple[str, ...], Parameter(converter=_typed, show_default=False)]


def erase(
    *,
    why: Why,
    card: _Values = (),
    merchant: _Values = (),
    feature: _Values = (),
    dry_run: bool = False,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Remove all payments with a value from the ledger, profiles, cases, lists and support sets, for good.

    Run it on the machine of `dubio feedback`, which pauses meanwhile, or stop that first.

    Example: `dubio erase --card c-1042 --why "Request 881 under Article 17"`

    Parameters
    ----------
    card
        A card's id, token or number. Repeat it for more.
    merchant
        A merchant's id. Repeat it for more.
    feature
        The value of any other entity, as NAME=VALUE, such as device_id=d-77. Repeat it for more.
    dry_run
        Only count what would be removed.
    """
    from .. import clock
    from ..feedback import erasure
    from ..stream.redaction.tokens import Tokens

    if not all("=" in one for one in feature):
        raise InputError("--feature takes NAME=VALUE, such as device_id=d-77.")
    given = [*(("card_id", one) for one in card), *(("merchant_id", one) for one in merchant)]
    given += [(name, value) for name, _, value in (one.partition("=") for one in feature)]
    if not given or not why.strip():
        raise InputError(
            "Say what to erase with --card, --merchant or --feature, and give a reason in --why."
        )
    (tokens := Tokens(servers)).verify()
    subjects = list(dict.fromkeys(erasure.Subject.of(*one, tokens) for one in given))
    found = erasure.erase(servers, subjects, login(), why, dry_run=dry_run)

    counts = ", ".join(
        f"{count:,} {kind.replace('_', ' ')}" for kind, count in found.removed.items() if count
    )
    lines = [f"{'Would remove' if dry_run else 'Removed'} {counts}." if counts else "Found nothing of it."]
    if found.lists:
        lines.append(
            f"That takes it off these lists, which no longer decide its payments: {', '.join(found.lists)}."
        )
    if found.rules:
        lines.append(
            f"These rules name it, now or in an earlier version, and are left: {', '.join(found.rules)}."
        )
    untils = {topic: until and clock.stamp(until) for topic, until in found.kafka.items()}
    for until in dict.fromkeys(untils.values()):
        topics = ", ".join(topic for topic, own in untils.items() if own == until)
        lines.append(
            f"Kafka may hold it {f'until {until[:10]}' if until else 'without a known limit'}, in {topics}."
        )
    report(asdict(found) | {"kafka": untils}, "\n".join(lines), as_json)
