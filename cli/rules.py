"""`dubio rules`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import App

from .authorship import Why
from .options import LOCAL, Count, Json, Servers
from .output import report
from .rule_changes import NOT_RUNNING, Yes, by_kind, confirming, opened, told, warn_unless_published
from .rule_tests import back_test, hits, suggest

if TYPE_CHECKING:
    from ..feedback.review.db.database import Turn
    from ..feedback.rules.versions import Proposal, Version

rules = App(name="rules", help="Write, test and roll back the rules that outrank the model.")
rules.command(back_test, name="test")
rules.command(suggest)
rules.command(hits)


@rules.command
def apply(
    file: Path,
    /,
    *,
    why: Why = "",
    yes: Yes = False,
    overwrite: bool = False,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Make a file's rules and lists the next version. Rules that an earlier file had, and this lacks, go.

    Example: `dubio rules apply rules.toml --why "Card testing from one address"`

    Parameters
    ----------
    file
        Rules and lists, in TOML.
    overwrite
        Also change and delete the rules that were written in the console.
    """
    from ..feedback.rules import rule_files
    from ..stream.rules.rule_file import read_rule_file

    stated = read_rule_file(file)
    with opened(servers) as (database, by):
        applied = confirming(
            lambda sure: rule_files.apply(
                database, servers, by, stated, why, overwrite=overwrite, confirmed=sure
            ),
            yes,
        )
        warn_unless_published(database)
    content, lines = told(applied.outcome)
    lines += [f"The list {name} gained {count:,} values." for name, count in applied.added.items()]
    lines += [
        f"The list {name} keeps {count:,} values that the file lacks. `dubio lists remove` lifts them."
        for name, count in applied.unfiled.items()
    ]
    if applied.kept:
        lines += [f"Kept, though not in the file: {', '.join(applied.kept)}. --overwrite deletes them."]
    report(content | {"kept": applied.kept, "values_added": applied.added}, "\n".join(lines), as_json)


@rules.command(name="list")
def list_rules(*, at: int | None = None, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Print the rules as a file for `apply`, under comments that say whether they are in force.

    Example: `dubio rules list > rules.toml`

    Parameters
    ----------
    at
        An earlier version's number.
    """
    import msgspec

    from ..feedback.rules import status, versions
    from ..feedback.rules.rule_files import as_toml
    from ..stream.redaction.escaping import printable

    with opened(servers) as (database, _), database.reading() as turn:
        version = versions.current(turn) if at is None else versions.get(turn, at)
        definitions, pending = versions.definitions(turn, version.rulebook), versions.pending(turn)
        publication = status.read(turn)
        is_running = publication.is_fresh(turn.now)
        expired = [one.name for one in version.rulebook.rules if one.ends_at <= turn.now]
    notes = [f"Version {version.number}."]
    notes += [f"Scorers have been told of version {publication.version}." if is_running else NOT_RUNNING]
    notes += [f"{name} has expired." for name in expired]
    notes += [f"{name} waits for its counters to be warmed." for name in publication.warming]
    notes += [f"{name}: {trouble}" for name, trouble in publication.trouble.items()]
    notes += [f"Change {one.id} waits for a second approver." for one in pending]
    content = {"version": version.number, "rules": version.rulebook.rules, "lists": definitions}
    content |= {"announced": publication.version, "running": is_running, "warming": publication.warming}
    content |= {"trouble": publication.trouble, "expired": expired, "pending": [one.id for one in pending]}
    comments = "".join(f"# {printable(note)}\n" for note in notes)
    text = f"{comments}\n{as_toml(version.rulebook, definitions)}".rstrip()
    report(msgspec.to_builtins(content), text, as_json)


@rules.command
def history(*, most: Count = 20, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Show who changed what and why, the latest first, and the changes that wait for approval.

    Example: `dubio rules history --json`

    Parameters
    ----------
    most
        How many versions to show.
    """
    from ..feedback.rules import versions

    with opened(servers) as (database, _), database.reading() as turn:
        pending = [_described(turn, one) for one in versions.pending(turn)]
        past = [_described(turn, one) for one in versions.history(turn, most)]
        content = {"pending": [one for one, _ in pending], "versions": [one for one, _ in past]}
        lines = [line for _, line in (*pending, *past)] or ["The rules have never been changed."]
        report(content | {"second_approver": versions.needs_approval(turn)}, "\n".join(lines), as_json)


@rules.command
def rollback(
    to: int | None = None,
    /,
    *,
    why: Why = "",
    yes: Yes = False,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Return to an earlier version, as a new one. The entries of lists stay as they are.

    Example: `dubio rules rollback --why "It declines regulars"`

    Parameters
    ----------
    to
        A number from `dubio rules history`. Unless given, the version before the current one.
    """
    from ..feedback.rules import changes, versions

    with opened(servers) as (database, by):
        with database.reading() as turn:
            base = versions.current(turn).number
        outcome = confirming(
            lambda sure: changes.roll_back(database, servers, by, to, why, based_on=base, confirmed=sure), yes
        )
        warn_unless_published(database)
    content, lines = told(outcome)
    report(content, "\n".join(lines), as_json)


@rules.command
def second_approver(
    state: Literal["on", "off"], /, *, servers: Servers = LOCAL, as_json: Json = False
) -> None:
    """Have each change of live decisions wait until another analyst or admin approves it, or not.

    Example: `dubio rules second-approver on`

    Parameters
    ----------
    state
        For the whole deployment.
    """
    from ..feedback.rules import versions

    with opened(servers) as (database, by), database.writing() as turn:
        versions.set_approval(turn, by, state == "on")
    report({"second_approver": state == "on"}, f"The second approver is {state}.", as_json)


@rules.command
def approve(change: int, /, *, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Approve a change that somebody else has proposed.

    Example: `dubio rules approve 3`

    Parameters
    ----------
    change
        Its number in `dubio rules history`.
    """
    from ..feedback.rules import versions

    with opened(servers) as (database, by):
        with database.writing() as turn:
            content, line = _described(turn, versions.approve(turn, by, change))
        warn_unless_published(database)
    report(content, line, as_json)


@rules.command
def reject(change: int, /, *, why: Why = "", servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Reject a change that waits for approval, or withdraw your own.

    Example: `dubio rules reject 3 --why "Too broad"`

    Parameters
    ----------
    change
        Its number in `dubio rules history`.
    """
    from ..feedback.rules import versions

    with opened(servers) as (database, by), database.writing() as turn:
        versions.reject(turn, by, change, why)
    report({"rejected": change}, f"Change {change} is rejected.", as_json)


def _described(turn: "Turn", one: "Version | Proposal") -> tuple[dict[str, Any], str]:
    from ..clock import stamp
    from ..feedback.rules import versions
    from ..stream.redaction.escaping import printable

    differences, who = versions.differences(turn, one), one.author
    content: dict[str, Any] = {
        "time": stamp(one.at),
        "by": one.author,
        "why": one.why,
        **by_kind(differences),
    }
    if isinstance(one, versions.Proposal):
        content, name = {"change": one.id} | content, f"change {one.id} (waiting)"
    else:
        content, name = (
            {"version": one.number, "approved_by": one.approver} | content,
            f"version {one.number}",
        )
        who += f", approved by {one.approver}" if one.approver else ""
    changes = ", ".join(map(str, differences)) or "no rule has changed"
    return content, printable(f"{stamp(one.at)[:19]}Z  {name}  {who}: {changes}. {one.why}".rstrip())
