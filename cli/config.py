"""Where settings come from, besides flags."""

import logging
from collections.abc import Iterator
from difflib import get_close_matches
from functools import partial

from cyclopts import App
from cyclopts.config import Env, Toml

from ..errors import InputError

_log = logging.getLogger(__name__)


def configure(app: App) -> None:
    # One file serves all commands, so each meets keys that are not its own.
    file = Toml("dubio.toml", use_commands_as_keys=False, allow_unknown=True, encoding="utf-8-sig")
    app.config = [Env("DUBIO_", command=False, show=False), file, partial(_warn_of_strays, app, file)]


def commands(app: App) -> Iterator[App]:
    """Every command, those within a group too."""
    for name in app:
        if not name.startswith("-"):
            yield from [app[name]] if app[name].default_command else commands(app[name])


def _warn_of_strays(app: App, file: Toml, *_: object) -> None:
    """A mistyped key would otherwise leave its default in force, unseen."""
    if not file.config:
        return
    arguments = (argument for command in commands(app) for argument in command.assemble_argument_collection())
    known = {name.removeprefix("--") for argument in arguments for name in argument.names}
    for key in sorted(file.config):
        if key in known and key in app:  # cyclopts would take it for that command's table, and drop it
            raise InputError(f"dubio.toml cannot set {key}. Give --{key}, or DUBIO_{key.upper()}.")
        if key.replace("_", "-") not in known:
            guess = "".join(f" Did you mean {close}?" for close in get_close_matches(key, known, 1))
            _log.warning("dubio.toml: no command has the setting %r.%s", key, guess)
