"""The `dubio` command: its settings, its logging and its exit codes."""

import logging
import sys
from collections.abc import Sequence
from typing import Literal

from cyclopts import App, CycloptsError, Parameter

from ..errors import DubioError, InputError
from ..infra import logs
from ..infra.runtime import spin_briefly, start_quickly
from .backfill import backfill
from .card_key import card_key
from .config import configure
from .console import console
from .dead_letters import dead_letters
from .demo import demo
from .doctor import doctor
from .erase import erase
from .evaluate import evaluate
from .federation import federation
from .feedback import feedback
from .inspect import inspect
from .labels import labels
from .lists import lists
from .models import models
from .move_database import move_database
from .predict import predict
from .produce import produce
from .replay import replay
from .rules import rules
from .sample import sample
from .schema import schema
from .score import score
from .serve import serve
from .shadow import shadow
from .token import token
from .topics import topics
from .train import train
from .up import up


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes Dubio's commands and flags in a shell.

    Example: `dubio completion bash > ~/.local/share/bash-completion/completions/dubio`

    Parameters
    ----------
    shell
        The shell to print it for.
    """
    print(app.generate_completion(shell=shell))


COMMANDS = (
    backfill,
    card_key,
    completion,
    console,
    dead_letters,
    demo,
    doctor,
    erase,
    evaluate,
    federation,
    feedback,
    inspect,
    labels,
    lists,
    models,
    move_database,
    predict,
    produce,
    replay,
    rules,
    sample,
    schema,
    score,
    serve,
    shadow,
    token,
    topics,
    train,
    up,
)


def _version() -> str:
    from importlib.metadata import version

    return version("dubio")


app = App(
    name="dubio",
    help="Decide card payments on Kafka: the certain ones at once, the uncertain ones by an investigator."
    "\n\nStart with `dubio demo`, or with `dubio inspect history.csv`.",
    help_epilogue="Settings come from flags, then DUBIO_* variables, then dubio.toml in the current folder.",
    version=_version,
    default_parameter=Parameter(negative=()),
    exit_on_error=False,
    result_action="return_none",
    suppress_keyboard_interrupt=False,
)
configure(app)
for command in COMMANDS:
    app.command(command)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command. Bad input gives 2, a failing server 1."""
    spin_briefly()
    start_quickly()
    logs.log_as_text()
    try:
        app(arguments)
    except CycloptsError:
        return 2
    except DubioError as error:
        _complain(str(error))
        return 2 if isinstance(error, InputError) else 1
    except OSError as error:
        if error.filename is None:
            raise
        _complain(f"{error.filename}: {error.strerror}.")
        return 2
    except KeyboardInterrupt:
        return 130
    return 0


def _complain(sentence: str) -> None:
    if logs.is_json():
        logging.getLogger("dubio").critical("%s", sentence)
    else:
        print(f"dubio: {sentence}", file=sys.stderr)
