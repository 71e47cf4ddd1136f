"""Where settings come from, besides flags."""

import logging
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

from cyclopts import App
from cyclopts.config import Env, Toml

from ..errors import InputError

_log = logging.getLogger(__name__)


class _Toml(Toml):
    """The settings that take NAME=VALUE pairs may also be tables."""

    def _load_config(self, path: Path) -> dict[str, Any]:
        config = super()._load_config(path)
        for key in ("field", "topic-name", "topic_name"):
            if isinstance(config.get(key), dict):
                config[key] = list(_pairs(config[key]))
        if "rules" in config:  # cyclopts would take it for that command's table, and drop it
            config["rules-file"] = config.pop("rules")
        return config


def _pairs(table: dict[str, Any], start: str = "") -> Iterator[str]:
    for name, value in table.items():
        yield from _pairs(value, f"{start}{name}.") if isinstance(value, dict) else [f"{start}{name}={value}"]


def configure(app: App) -> None:
    # One file serves all commands, so each meets keys that are not its own.
    file = _Toml("dubio.toml", use_commands_as_keys=False, allow_unknown=True, encoding="utf-8-sig")
    app.config = [Env("DUBIO_", command=False, show=False), file, partial(_check_keys, app, file)]


def commands(app: App) -> Iterator[App]:
    """Every command, those within a group too."""
    for name in app:
        if not name.startswith("-"):
            yield from [app[name]] if app[name].default_command else commands(app[name])


def _check_keys(app: App, file: Toml, *_: object) -> None:
    if "shadow" in file.config:  # cyclopts would take it for that command's table, and drop it
        raise InputError("dubio.toml cannot set shadow. Give --shadow, or DUBIO_SHADOW.")
    _warn_of_strays(app, file.config)


def _warn_of_strays(app: App, keys: Iterable[str]) -> None:
    """A mistyped key would otherwise leave its default in force, unseen."""
    strays, known = sorted(keys), set[str]()
    for command in commands(app):
        if not strays:  # listing every command's settings takes half a second
            return
        known |= settings_of(command)
        strays = [key for key in strays if key.replace("_", "-") not in known]
    for key in strays:
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(key, known, 1))
        _log.warning("dubio.toml: no command has the setting %r.%s", key, guess)


def settings_of(command: App) -> set[str]:
    arguments = command.assemble_argument_collection()
    return {name.removeprefix("--") for argument in arguments for name in argument.names}
