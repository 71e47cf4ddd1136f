"""`dubio shadow`"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from ..models.policy.reasons import Reason
from .options import LOCAL, Json, Servers
from .output import report

if TYPE_CHECKING:
    from ..feedback.shadow.agreement import Agreement, Volume

shadow = App(name="shadow", help="Compare a shadow with the live scorers, or remove it.")

Name = Annotated[str, Parameter(help="As given to `dubio score --shadow`.")]

WHY = {
    "model": "by the models and their policies",
    Reason.AUDIT: "only by an audit draw",
    Reason.RULE: "by a rule or a list",
    "forced": "by a forced review (incomplete, unfamiliar or future-dated), with the same action",
    Reason.RESEMBLES_FRAUD: "by resemblance to verified frauds, with the same action",
}


@shadow.command
def compare(name: Name, /, *, last: str = "24h", servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Set a shadow's first decisions beside the live ones.

    Example: `dubio shadow compare trial`

    Parameters
    ----------
    last
        Take the decisions made within this time, such as 30m or 7d.
    """
    import msgspec

    from .. import clock
    from ..feedback.shadow.agreement import Agreement
    from ..feedback.shadow.comparison import compare_shadow
    from ..offline.reading import parse_duration
    from ..stream.redaction.escaping import displayed
    from ..stream.rollout.shadows import existing_shadow

    since = max(clock.now() - parse_duration(last), clock.EARLIEST)
    found = compare_shadow(existing_shadow(servers, name), since)
    agreement = Agreement.of(found.cells)
    result = {"since": clock.stamp(since), "currency": found.currency} | msgspec.to_builtins(agreement)
    report(result, "\n".join(_lines(agreement, last, displayed(found.currency or ""))), as_json)


@shadow.command
def remove(name: Name, /, *, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Delete a stopped shadow's topics, consumer group and Redis keys.

    Example: `dubio shadow remove trial`
    """
    from ..stream.rollout.shadows import remove_shadow

    topics, keys = remove_shadow(servers, name)
    report({"topics": topics, "redis_keys": keys}, f"Removed {topics} topics and {keys:,} keys.", as_json)


def _lines(found: "Agreement", last: str, currency: str) -> Iterator[str]:
    def row(title: str, *cells: str, width: int = 26) -> str:
        return f"{title:26}" + "".join(f"{cell:>{width}}" for cell in cells)

    def volumes(title: str, *both: "Volume | None") -> str:
        return row(
            title,
            *(
                f"{one.transactions:,} ({f'{one.amount:,.2f} {currency}'.strip()})" if one else "0"
                for one in both
            ),
        )

    live, own = found.live, found.shadow
    yield (
        f"In the last {last}, both decided {found.both:,} transactions, which are compared here; only the "
        f"live scorers {found.only_live:,}; only the shadow {found.only_shadow:,}."
    )
    for title, side in (("Live", live), ("Shadow", own)):
        yield f"{title}: model {', '.join(side.models)}; policy {', '.join(side.policies)}"
    yield "\n" + row("live \\ shadow", *found.routes, width=12)
    for route, counts in found.routes.items():
        yield row(route, *(f"{count:,}" for count in counts.values()), width=12)
    yield f"\nSame action: {found.same_action:.2%}. Same route: {found.same_route:.2%}."
    yield from (f"{count:>11,} routes differ {WHY[why]}" for why, count in found.other_route.items() if count)
    yield "\n" + row("", "live", "shadow")
    yield row("review rate", f"{live.review_rate:.2%}", f"{own.review_rate:.2%}")
    yield row("  audits", *(f"{side.reasons[Reason.AUDIT] / found.both:.2%}" for side in (live, own)))
    yield row("decline rate", f"{live.decline_rate:.2%}", f"{own.decline_rate:.2%}")
    if "challenge" in found.routes:
        yield row("challenge rate", f"{live.challenge_rate:.2%}", f"{own.challenge_rate:.2%}")
    yield volumes("declines alone", live.declines_alone, own.declines_alone)
    if not found.labelled:
        yield "\nNone of these transactions has a label yet."
        return
    yield volumes("frauds stopped", live.frauds_stopped, own.frauds_stopped)
    yield volumes("frauds missed", live.frauds_missed, own.frauds_missed)
    yield volumes("  but sent to review", live.frauds_missed_but_reviewed, own.frauds_missed_but_reviewed)
    yield volumes("genuine declined", live.genuine_declined, own.genuine_declined)
    if "challenge" in found.routes:
        yield volumes("frauds challenged", live.frauds_challenged, own.frauds_challenged)
        yield volumes("genuine challenged", live.genuine_challenged, own.genuine_challenged)
    yield (
        f"\nLabelled so far: {found.labelled:,} of {found.both:,}. This is partial: labels come late, and "
        "what the live scorers declined seldom gets one."
    )
