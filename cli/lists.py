"""`dubio lists`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter

from ..infra.settings import Settings
from .authorship import Why
from .options import LOCAL, Count, Json, Servers
from .output import report
from .rule_changes import Yes, confirming, opened, told, warn_unless_published

if TYPE_CHECKING:
    from ..feedback.rules.lists import Entry

lists = App(name="lists", help="Keep lists of cards, merchants or any feature's values, for rules to read.")

Name = Annotated[str, Parameter(help="The list's name.")]
Values = Annotated[list[str], Parameter(help="One or more. A card number is replaced by its token.")]
Expires = Annotated[
    str | None, Parameter(help="A length of time such as 30d, or a date in UTC such as 2027-03-01.")
]
Action = Literal["approve", "decline", "challenge", "review", "nothing"]


@lists.command
def create(
    name: Name,
    of: str,
    /,
    *,
    then: Action = "nothing",
    why: Why = "",
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Make an empty list.

    Example: `dubio lists create bad-devices device_id --then decline`

    Parameters
    ----------
    of
        The field whose values it holds: card_id, merchant_id, or a feature.
    then
        What to do with a payment whose value is on it. With `nothing`, only rules read it.
    """
    from ..feedback.rules import lists, versions
    from ..feedback.rules.changes import Outcome
    from ..feedback.rules.names import names_of
    from ..stream.rules.definitions import ListDefinition

    definition = ListDefinition(name=name, field=of, then=None if then == "nothing" else then)
    names, lines = names_of(servers), [f"The list {name} is made."]
    with opened(servers) as (database, by), database.writing() as turn:
        lists.create(turn, by, definition, names)
        base = versions.current(turn)
        rulebook = base.rulebook.having(definition)  # it is empty, so there is nothing to back-test
        result = versions.change(turn, by, rulebook, why, based_on=base.number)
    content, more = told(Outcome(result, rulebook.differences(base.rulebook), {}))
    report({"list": name} | content, " ".join(lines + more * bool(definition.then)), as_json)


@lists.command
def decide(
    name: Name,
    then: Action,
    /,
    *,
    why: Why = "",
    yes: Yes = False,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Change what a list does by itself. That is a new version of the rules.

    Example: `dubio lists decide bad-devices review`

    Parameters
    ----------
    then
        What to do with a payment whose value is on it. With `nothing`, only rules read it.
    """
    from ..feedback.rules import changes, lists, versions

    with opened(servers) as (database, by):
        with database.reading() as turn:
            base = versions.current(turn)
            book = base.rulebook.having(lists.acting(turn, name, None if then == "nothing" else then))
        outcome = confirming(
            lambda sure: changes.submit(
                database, servers, by, book, why, based_on=base.number, confirmed=sure
            ),
            yes,
        )
        warn_unless_published(database)
    content, lines = told(outcome)
    report(content, "\n".join(lines), as_json)


@lists.command
def add(
    name: Name,
    values: Values,
    /,
    *,
    why: Why = "",
    expires: Expires = None,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Put values on a list. One that is there already gets the new reason and expiry.

    Example: `dubio lists add bad-devices d-17 d-18 --why "Case 4711" --expires 30d`
    """
    _add(name, values, why, expires, servers, as_json)


@lists.command(name="import")
def import_values(
    name: Name,
    file: Path,
    /,
    *,
    why: Why = "",
    expires: Expires = None,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Put a file's values on a list.

    Example: `dubio lists import stolen-cards cards.txt --why "The network's alert of 3 March"`

    Parameters
    ----------
    file
        One value to a line, or CSV whose header has the list's field or `value`.
    """
    from ..feedback.rules import lists
    from ..stream.rules.value_file import read_values

    with opened(servers) as (database, _), database.reading() as turn:
        definition = lists.get(turn, name).definition
    _add(name, read_values(file, definition.of), why or f"From {file.name}.", expires, servers, as_json)


@lists.command
def remove(
    name: Name, values: Values, /, *, why: Why = "", servers: Servers = LOCAL, as_json: Json = False
) -> None:
    """Take values off a list.

    Example: `dubio lists remove fraud-cards c-1042 --why "The customer has a new PIN"`
    """
    from ..feedback.rules import lists
    from ..stream.redaction.tokens import Tokens

    with opened(servers) as (database, by):
        held = lists.prepared(database, name, values, tokens := Tokens(servers))
        with database.writing() as turn:
            removed = lists.remove(turn, by, name, held, tokens, why)
        warn_unless_published(database)
    report(
        {"list": name, "removed": removed}, f"Removed {removed:,} of {len(values):,} from {name}.", as_json
    )


@lists.command
def show(
    name: str | None = None,
    value: str | None = None,
    /,
    *,
    most: Count = 20,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Show all lists, or the latest entries of one.

    Example: `dubio lists show fraud-cards`

    Parameters
    ----------
    name
        The list's name.
    value
        Show only the entry of this value.
    most
        How many entries to show.
    """
    from ..feedback.rules import lists
    from ..stream.redaction.escaping import printable
    from ..stream.redaction.tokens import Tokens

    with opened(servers) as (database, _), database.reading() as turn:
        shown = [lists.get(turn, name)] if name else lists.every(turn)
        among = None if value is None else [shown[0].definition.stored(value, Tokens(servers))]
        entries = list(map(_row, lists.entries(turn, shown[0], most, among=among))) if name else []
        sizes = {one.definition: lists.size(turn, one) for one in shown}
    about = [{"name": one.name, "field": one.field, "then": one.then, "size": n} for one, n in sizes.items()]
    lines = [f"{one.name}: {n:,} of {one.of}, {one.then or 'read by rules only'}" for one, n in sizes.items()]
    for row in entries:
        until = f" until {row['until']:.16}Z" if row["until"] else ""
        lines += [f"{row['value']}  {row['time']:.16}Z{until}  {row['by']}  {row['why']}".rstrip()]
    lines += ["That value is not on it."] * bool(among and not entries)
    content = about[0] | {"entries": entries} if name else {"lists": about}
    report(content, "\n".join(map(printable, lines)), as_json)


@lists.command
def export(name: Name, file: Path, /, *, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Write a list's entries as CSV, in which no cell is a formula.

    Example: `dubio lists export fraud-cards blocked.csv`

    Parameters
    ----------
    file
        The file to write.
    """
    from ..feedback.rules.list_export import as_csv
    from ..files import replacing

    with opened(servers) as (database, by):
        parts = as_csv(database, by, name)
        with replacing(file) as written:
            written.writelines(parts)
    report({"list": name, "file": str(file)}, f"Wrote {file}.", as_json)


@lists.command
def delete(name: Name, /, *, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Delete a list that no rule reads. No rollback brings its entries back.

    Example: `dubio lists delete bad-devices`
    """
    from ..feedback.rules import lists

    with opened(servers) as (database, by), database.writing() as turn:
        lists.drop(turn, by, name)
    report({"deleted": name}, f"The list {name} is deleted.", as_json)


def _add(
    name: str, values: list[str], why: str, expires: str | None, servers: Settings, as_json: bool
) -> None:
    from ..feedback.rules import lists
    from ..stream.redaction.tokens import Tokens

    until = None if expires is None else _expiry(expires)
    with opened(servers) as (database, by):
        held = lists.prepared(database, name, values, Tokens(servers))
        lists.add_many(database, by, name, held, why, until)
        warn_unless_published(database)
    report({"list": name, "added": len(held)}, f"Put {len(held):,} on {name}.", as_json)


def _expiry(text: str) -> int:
    from datetime import UTC, datetime

    from .. import clock
    from ..offline.reading.times import parse_duration

    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return clock.now() + parse_duration(text)
    return int(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * clock.SECOND)


def _row(entry: "Entry") -> dict[str, Any]:
    from ..clock import stamp

    times = {"time": stamp(entry.at), "until": entry.until and stamp(entry.until)}
    return {"value": entry.value, "by": entry.author, "why": entry.why} | times
