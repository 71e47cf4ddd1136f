"""Applying a file of rules and lists to the database, and writing a rulebook as such a file."""

import json
from dataclasses import dataclass
from datetime import date
from itertools import compress

import msgspec
import numpy as np

from ...errors import InputError
from ...infra.settings import Settings
from ...stream.redaction.tokens import Tokens
from ...stream.rules.checks import Names, check_list, naming
from ...stream.rules.definitions import FRAUD_CARDS, ListDefinition, Rule
from ...stream.rules.lists import Members, hashes_of
from ...stream.rules.rule_file import RuleFile
from ...stream.rules.ruleset import RuleSet
from ..review.auth.accounts import Account
from ..review.db.database import Database
from . import changes, lists, versions
from .changes import Outcome
from .list_files import members_of, ruleset_of
from .names import names_of
from .rulebook import Item, Rulebook


@dataclass(frozen=True)
class Applied:
    """What applying a file did."""

    outcome: Outcome
    kept: list[str]
    """Rules and deciding lists that were made in the console, and are not in the file."""
    added: dict[str, int]
    """By list, how many of the file's values were new."""
    unfiled: dict[str, int]
    """By list, how many entries the file does not have. They stay."""


def apply(
    database: Database,
    settings: Settings,
    by: Account,
    file: RuleFile,
    why: str,
    *,
    overwrite: bool = False,
    confirmed: bool = False,
) -> Applied:
    """Nothing is written until all is checked. Lists are filled before any rule or action reads them."""
    names, tokens = names_of(settings), Tokens(settings)
    with database.reading() as turn:
        base, known, now = (
            versions.current(turn),
            {one.definition.name: one for one in lists.every(turn)},
            turn.now,
        )
        stated: list[Item] = [*file.rules, *(one for one in file.lists if one != FRAUD_CARDS)]
        rulebook = base.rulebook.applying(stated, overwrite=overwrite)
        differences = rulebook.differences(base.rulebook)
        definitions = {one.name: one for one in (*versions.definitions(turn, rulebook), *file.lists)}
        try:
            for one in file.lists:
                _check_list(one, known.get(one.name), names)
            changes.check(rulebook, differences, list(definitions.values()), names)
            values = {one: lists.as_stored(one, written, tokens) for one, written in file.lists.items()}
        except InputError as error:
            raise InputError(f"{file.path}: {error}") from error
        there = {one: members_of(turn, known[one.name]) if one.name in known else Members() for one in values}
        deciding = changes.newly_deciding(differences, now)
        ruleset = ruleset_of(turn, rulebook) if deciding else RuleSet()

    standing = {one: members.hashes[members.untils > now] for one, members in there.items()}
    new = {
        one: list(compress(held, ~np.isin(hashes_of(held), standing[one]))) for one, held in values.items()
    }
    filled = RuleSet(lists={one: there[one].plus(new[one]) for one in values})
    backtests = changes.guard(settings, deciding, ruleset.overridden_by(filled), confirmed=confirmed)

    why = versions.reason(why or f"From {file.path.name}.")
    for one, held in new.items():
        if one.name not in known:
            with database.writing() as turn:
                lists.create(turn, by, one, names)
        if held:
            lists.add_many(database, by, one.name, held, why)
    with database.writing() as turn:
        result = versions.change(turn, by, rulebook, why, based_on=base.number)
    unfiled = {
        one.name: len(standing[one]) + len(new[one]) - len(held) for one, held in values.items() if held
    }
    return Applied(
        Outcome(result, differences, backtests),
        kept=[name for name in rulebook.items if name not in rulebook.filed],
        added={one.name: len(held) for one, held in new.items() if held or one.name not in known},
        unfiled={name: count for name, count in unfiled.items() if count},
    )


def as_toml(rulebook: Rulebook, definitions: list[ListDefinition]) -> str:
    """Without the values of its lists."""

    def table(one: Item) -> str:
        fields = msgspec.to_builtins(one, builtin_types=[date])
        lines = (f"{key} = {value if key == 'until' else _quoted(value)}\n" for key, value in fields.items())
        return f"[[{'rule' if isinstance(one, Rule) else 'list'}]]\n{''.join(lines)}"

    stated = [one for one in definitions if one != FRAUD_CARDS]
    return "\n".join([*map(table, stated), *map(table, rulebook.rules)])


def _quoted(text: str) -> str:
    """A TOML string, in which nothing acts on a terminal."""
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(one if one.isprintable() else f"\\U{ord(one):08x}" for one in escaped)


def _check_list(definition: ListDefinition, stored: lists.Stored | None, names: Names) -> None:
    with naming(definition):
        if not stored:
            check_list(definition, names)
        elif stored.definition.field != definition.field:
            raise InputError(f'Its field is "{stored.definition.field}". For another, delete the list first.')
