"""Who runs a command that changes something, and why, for the record."""

import os
import pwd
from typing import Annotated

from cyclopts import Parameter

Why = Annotated[str, Parameter(help="The reason, for the record.")]


def login() -> str:
    """From the process's user id, for anyone can set $USER."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        return f"uid {os.getuid()}"
