"""`dubio rules test`, `suggest` and `hits`: what the ledger or a history says of rules."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ..errors import InputError
from ..infra.settings import Settings
from ..models.policy.actions import Then
from ..offline.options import EVERYTHING, Selection
from .history import AsModelDelay
from .options import LOCAL, Json, Servers
from .output import progress_bars, report
from .policy import USUAL_POLICY, PolicyOptions

if TYPE_CHECKING:
    from ..feedback.ledger.ledger import Ledger
    from ..feedback.rules.backtest import Backtest
    from ..feedback.rules.backtester import Backtester
    from ..offline.report.table import Table
    from ..stream.rules.checks import Names
    from ..stream.rules.definitions import Rule
    from ..stream.rules.rule_file import RuleFile
    from ..stream.rules.ruleset import RuleSet


class _Past(NamedTuple):
    """The payments to test on, the rules and lists in force there, and the period."""

    ledger: "Ledger"
    names: "Names"
    rules: "RuleSet"
    since: int | None
    until: int | None


def back_test(
    rules: Path | None = None,
    /,
    *history: Path,
    when: str | None = None,
    then: Then = "decline",
    rule: str | None = None,
    model: Path | None = None,
    label_delay: AsModelDelay = None,
    hits: Path | None = None,
    reading: Selection = EVERYTHING,
    routing: PolicyOptions = USUAL_POLICY,
    servers: Servers = LOCAL,
    as_json: Json = False,
) -> None:
    """Back-test rules on the ledger's last 30 days, or on a history. Nothing is changed.

    Example: `dubio rules test rules.toml`

    Parameters
    ----------
    rules
        A TOML file of rules and lists, or the name of one of the deployment's. Leave it out with --when.
    history
        CSV, Parquet or JSON Lines files to test on, in place of the ledger.
    when
        A condition to test.
    then
        Its action.
    rule
        Test only the file's rule or list of this name.
    model
        Score the history with this model, to show what the rules add to it.
    hits
        Write every hit to this CSV file.
    """
    import msgspec

    from ..feedback.rules.backtester import Backtester
    from ..offline.rule_tests import described
    from ..stream.redaction.tokens import Tokens
    from ..stream.rules.checks import check_rule, naming
    from ..stream.rules.ruleset import RuleSet
    from ..stream.rules.syntax import suggestion

    files = [rules, *history] if when and rules else list(history)
    file, name = _stated(rules, when, then, has_history=bool(files))
    if model and not files:
        raise InputError("--model is for a history. The ledger has its models' decisions already.")
    if hits and (hits.suffix != ".csv" or hits.resolve() in {one.resolve() for one in files}):
        raise InputError(f"--hits {hits} must be a .csv file, and none of the history's.")
    with (
        _history(files, file, model, label_delay, reading, routing, servers)
        if files
        else _deployment(servers, file, reading)
    ) as past:
        own = file._replace(rules=[]).ruleset(past.names, Tokens(servers))
        every = past.rules.overridden_by(RuleSet(file.rules, own.lists))
        known = {one.name: one for one in every.in_order}
        stated = [one.name for one in file.lists if one.then] + [one.name for one in file.rules]
        if (name := name or rule) and name not in known:
            raise InputError(f'There is no file, rule or deciding list "{name}".{suggestion(name, known)}')
        for one in file.rules:
            with naming(one):
                check_rule(one, every.lists, past.names)
        tested = _tested(Backtester(past.ledger), [name] if name else stated, every, past, hits)
    if as_json:
        report({"rules": msgspec.to_builtins(tested)}, "", as_json)
    else:
        _show([part for one in tested for part in (*described(one), "")] or [f"{file.path} has no rule."])


def suggest(*ids: str, surge: bool = False, servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Propose a short rule for some frauds, with its back-test. Nothing is changed.

    Example: `dubio rules suggest`

    Parameters
    ----------
    ids
        The transaction ids of the cases. Unless given: the latest 20 confirmed frauds.
    surge
        Take the cases from a surge in the review queue.
    """
    import json

    import msgspec

    from ..feedback.rules.backtester import Backtester
    from ..feedback.rules.suggestion import Suggestion
    from ..offline.rule_tests import described

    if ids and surge:
        raise InputError("Give transaction ids or --surge, and not both.")
    backtester = Backtester(_ledger(servers))
    if not surge:
        found = backtester.suggest(ids or None, _in_force(servers))
    elif latest := backtester.surge():
        found = backtester.suggest(latest.ids, _in_force(servers))
    else:
        found = Suggestion(cases=0, why_none="The latest reviews are no more than usual.")
    if as_json or not (found.rule and found.backtest):
        report(msgspec.to_builtins(found), found.why_none or "", as_json)
        return
    lines = (
        f"{key} = {json.dumps(value, ensure_ascii=False)}"
        for key, value in msgspec.to_builtins(found.rule).items()
    )
    print(f"This rule hits {found.covered} of the {found.cases} cases:", "", "[[rule]]", *lines, "", sep="\n")
    _show(list(described(found.backtest))[1:])


def hits(*, last: str = "30d", servers: Servers = LOCAL, as_json: Json = False) -> None:
    """Show each rule's and list's hits, money and precision, as the scorers recorded them.

    Example: `dubio rules hits --last 7d`

    Parameters
    ----------
    last
        How far to look back from the latest payment.
    """
    import msgspec

    from ..feedback.rules.backtester import Backtester
    from ..offline.reading import parse_duration
    from ..offline.rule_tests import tally_table

    ledger = _ledger(servers)
    found = Backtester(ledger).performance(ledger.now - parse_duration(last))
    if as_json or not found:
        report({"rules": msgspec.to_builtins(found)}, f"No rule has had a hit in the last {last}.", as_json)
    else:
        _show([tally_table(f"Hits in the last {last}", {name: one.hit for name, one in found.items()})])


def _stated(
    rules: Path | None, when: str | None, then: Then, *, has_history: bool
) -> tuple["RuleFile", str | None]:
    """The rules to test, or else none and the name of one of the deployment's."""
    from ..stream.rules.definitions import Rule
    from ..stream.rules.rule_file import RuleFile, read_rule_file

    if when:
        return RuleFile(Path("--when"), [Rule(name="condition", when=when, then=then)], {}), None
    if not rules:
        raise InputError("Give a file of rules, the name of a rule, or --when.")
    if has_history or rules.suffix or rules.is_file():
        return read_rule_file(rules), None
    return RuleFile(rules, [], {}), str(rules)


def _tested(
    backtester: "Backtester", names: list[str], rules: "RuleSet", past: _Past, hits: Path | None
) -> list["Backtest"]:
    import pyarrow as pa

    from ..files import replacing
    from ..stream.redaction.escaping import write_csv

    by_name, columns = (
        {one.name: one for one in rules.in_order},
        ["transaction_id", "timestamp", "amount", "backfill", "before", "effect"],
    )
    with replacing(hits) if hits else nullcontext() as out:

        def write(name: str, rows: pa.Table) -> None:
            if out:
                write_csv(
                    rows.select(columns).add_column(0, "rule", pa.repeat(name, len(rows))), out, header=False
                )

        if out:
            out.write(",".join(["rule", *columns]).encode() + b"\n")
        return [
            backtester.test(
                by_name[name], rules, since=past.since, until=past.until, on_hits=partial(write, name)
            )
            for name in names
        ]


@contextmanager
def _deployment(servers: Settings, file: "RuleFile", reading: Selection) -> Iterator[_Past]:
    from ..feedback.rules.names import names_of
    from ..models.data.roles import Roles
    from ..offline.reading import parse_bound

    since, until = (
        parse_bound(one, Roles(), reading) if one else None for one in (reading.since, reading.until)
    )
    ledger, names = _ledger(servers), replace(names_of(servers), may_challenge=True)
    yield _Past(ledger, names, _in_force(servers, *file.rules), since, until)


@contextmanager
def _history(
    files: list[Path],
    file: "RuleFile",
    model: Path | None,
    label_delay: str | None,
    reading: Selection,
    routing: PolicyOptions,
    servers: Settings,
) -> Iterator[_Past]:
    from ..models.storage import load_bundle
    from ..offline.period import Period
    from ..offline.reading import parse_duration
    from ..offline.rule_tests import as_ledger, names_in
    from ..stream.decider import Decider
    from ..stream.redaction.tokens import Tokens
    from ..stream.rules.fields import ANSWERS
    from ..stream.rules.ruleset import NO_RULES

    if not model and (scores := sorted(file.fields.intersection(ANSWERS))):
        raise InputError(f"A history has no {scores[0]} until it is scored. Give --model.")
    decider = Decider(load_bundle(model), routing.choose()) if model else None
    contract = decider.contract if decider else None
    delay = contract.label_delay if contract and not label_delay else parse_duration(label_delay or "7d")
    with ExitStack() as stack:
        with progress_bars(transient=True) as progress:
            period = Period.read(files, reading, contract, progress, Tokens(servers), kept=file.fields)
            ledger = stack.enter_context(as_ledger(period, decider, delay, progress))
        yield _Past(
            ledger, names_in(period, contract), NO_RULES, int(period.rows.transactions.times[0]), None
        )


def _ledger(servers: Settings) -> "Ledger":
    from ..feedback.ledger.ledger import Ledger

    (ledger := Ledger(servers.ledger)).require()
    return ledger


def _in_force(servers: Settings, *more: "Rule") -> "RuleSet":
    """The deployment's rules, with the lists that they or `more` rules read."""
    from ..feedback.review.db.database import Database
    from ..feedback.rules import versions
    from ..feedback.rules.list_files import ruleset_of

    with closing(Database(servers)) as database, database.reading() as turn:
        return ruleset_of(turn, versions.current(turn).rulebook, *more)


def _show(parts: Iterable["str | Table"]) -> None:
    from rich.console import Console

    console = Console(markup=False, highlight=False, emoji=False)
    for part in parts:
        console.print(part, soft_wrap=isinstance(part, str))
