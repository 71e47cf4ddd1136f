"""The option `--rules`, and reading a history together with it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from ..errors import InputError
from ..infra.settings import Settings
from ..offline.options import Reading
from .output import progress_bars

if TYPE_CHECKING:
    from ..models.bundle import Bundle, Contract
    from ..models.policy.policy import Policy
    from ..offline.period import Period
    from ..stream.rules.ruleset import RuleSet

Rules = Annotated[
    Path | None,
    Parameter(
        alias="--rules-file", group="Policy", help="A TOML file of rules and lists, which outrank the policy."
    ),
]


def read_with_rules(
    files: list[Path], reading: Reading, contract: "Contract", rules: Path | None, *, may_challenge: bool
) -> tuple["Period", "RuleSet"]:
    from ..offline.period import period_with_rules

    with progress_bars(transient=True) as progress:
        return period_with_rules(files, reading, contract, rules, progress, may_challenge=may_challenge)


def rules_of_service(
    rules: Path | None, bundle: "Bundle | None", policy: "Policy", servers: Settings
) -> "RuleSet":
    """Those that a service starts with. The announced ones are added to them."""
    from ..stream.redaction.tokens import Tokens
    from ..stream.rules.checks import Names
    from ..stream.rules.rule_file import read_rule_file
    from ..stream.rules.ruleset import NO_RULES

    if rules is None:
        return NO_RULES
    if bundle is None:
        raise InputError("--rules needs MODEL, to check their names. Or use `dubio rules apply`.")
    names = Names.of(bundle.contract, may_challenge=bool(policy.step_up))
    return read_rule_file(rules).ruleset(names, Tokens(servers))
