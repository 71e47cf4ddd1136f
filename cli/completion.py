"""`dubio completion`"""

from typing import Literal


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes Dubio's commands and flags in a shell.

    Example: `dubio completion bash > ~/.local/share/bash-completion/completions/dubio`

    Parameters
    ----------
    shell
        The shell to print it for.
    """
    from .app import app

    print(app.generate_completion(shell=shell))
