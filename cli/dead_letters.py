"""`dubio dead-letters`"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter, validators

from .options import LOCAL, Count, Json, Servers
from .output import report

if TYPE_CHECKING:
    from ..stream.dead_letters.reading import Selection

dead_letters = App(name="dead-letters", help="See the records that were refused, and send them again.")


@Parameter(name="*", group="Filters")
@dataclass(frozen=True, kw_only=True)
class Filters:
    """
    Parameters
    ----------
    cause
        Only letters with this cause, such as invalid.
    topic
        Only those that came from this topic, such as transactions or labels.
    transaction_id
        Only those of this transaction.
    """

    cause: str | None = None
    topic: str | None = None
    transaction_id: str | None = None

    def choose(self) -> "Selection":
        from ..stream.dead_letters.reading import Selection

        return Selection(cause=self.cause, topic=self.topic, transaction_id=self.transaction_id)


ALL = Filters()


@dead_letters.command(name="list")
def list_letters(
    *,
    filters: Filters = ALL,
    limit: Annotated[int, Parameter(validator=validators.Number(gte=1, lte=1000))] = 10,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Count the dead letters by topic and cause, and show the latest.

    Example: `dubio dead-letters list --topic labels --limit 5`

    Parameters
    ----------
    limit
        How many to show. All are counted.
    """
    from ..stream.dead_letters.reading import survey
    from ..stream.redaction.escaping import displayed

    found, letters = survey(servers, filters.choose(), limit)
    counts = [
        {"topic": displayed(topic), "cause": displayed(cause), "letters": count}
        for (topic, cause), count in found.most_common()
    ]
    latest = [letter.described() for letter in letters]
    lines = [f"Dead letters: {found.total():,}"]
    lines += ["{letters:>11,}  {cause:21}  {topic}".format_map(count) for count in counts]
    for one in latest:
        lines += ["", "{time}  {cause}  {topic}, partition {partition}, offset {offset}".format_map(one)]
        names = ("transaction_id", "detail", "key", "value")
        lines += [f"  {name:14}  {one[name]}" for name in names if one[name] is not None]
    report({"letters": found.total(), "counts": counts, "latest": latest}, "\n".join(lines), as_json)


@dead_letters.command
def retry(
    *,
    filters: Filters = ALL,
    limit: Count | None = None,
    model: Path | None = None,
    look_back: str | None = None,
    again: bool = False,
    dry_run: bool = False,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Send back, once, the transactions and labels that would now be accepted.

    Example: `dubio dead-letters retry --dry-run`

    Parameters
    ----------
    limit
        Send at most so many, the oldest first.
    model
        The folder of the model that the scorers run. Unless given, the `models` topic names it.
    look_back
        Look for other records of a transaction only from this long before the first letter, such as 2d.
        Unless given, all of `transactions` is read.
    again
        Also send those whose retry was refused too.
    dry_run
        Only count.
    """
    from ..feedback.dead_letter_retry import WHY_LEFT, Retry
    from ..offline.reading import parse_duration

    span = None if look_back is None else parse_duration(look_back)
    outcome = Retry(servers, filters.choose(), model).run(
        limit=limit, look_back=span, again=again, dry_run=dry_run
    )
    sent = ", ".join(f"{count:,} to {topic}" for topic, count in outcome.sent.items()) or "nothing"
    lines = [f"{'Would send' if dry_run else 'Sent'} {sent}, and left {outcome.left.total():,}."]
    lines += [f"{count:>11,}  {WHY_LEFT[why]}" for why, count in outcome.left.most_common()]
    if outcome.model_version:
        lines.append(f"Transactions were checked against model {outcome.model_version}.")
    report(vars(outcome) | {"dry_run": dry_run}, "\n".join(lines), as_json)
